// Bursar's own mail: sign-in links and notifications.
import type { MailSettings } from '../smtp/server.ts';
import type { Letter } from '../smtp/submit.ts';

export type { MailSettings };

/** Returns how many recipients the server took. Throws only `MailFailure`, which is safe to show. */
export type SendMail = (letter: Letter) => Promise<number>;

export async function createMailer(settings: MailSettings): Promise<SendMail> {
  const [{ mailServerFrom }, { submit }] = await Promise.all([
    import('../smtp/server.ts'),
    import('../smtp/submit.ts'),
  ]);
  const server = mailServerFrom(settings);
  return (letter) => submit(server, letter);
}
