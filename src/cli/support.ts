// Sets up the support agent from the environment.
import type { Config, Definitions } from '../api/definitions.ts';
import type { Payments } from '../providers/payments.ts';
import { stripePayments } from '../providers/stripe/index.ts';
import type { Mail } from '../providers/mail.ts';
import { smtpMail } from '../providers/smtp.ts';
import type { SupportModel } from '../support/agent.ts';
import { openAiModel, supportConfig } from '../support/index.ts';
import { STAND_IN_NAME } from '../support/stand-in-model.ts';
import type { Environment } from './settings.ts';

/** Undefined for the scripted stand-in. */
export function chooseModel({
  BURSAR_SUPPORT_MODEL: name,
  BURSAR_OPENAI_KEY: key,
  BURSAR_OPENAI_URL: url,
}: Environment): Promise<SupportModel> | undefined {
  if (name === undefined || name === STAND_IN_NAME) return undefined;
  if (key === undefined) throw new Error('BURSAR_SUPPORT_MODEL needs BURSAR_OPENAI_KEY.');
  return openAiModel(name, key, url);
}

function stripeFrom({
  BURSAR_STRIPE_KEY: key,
  BURSAR_STRIPE_WEBHOOK_SECRET: webhookSecret,
  BURSAR_STRIPE_TENANT: tenant,
  BURSAR_STRIPE_URL: url,
}: Environment): Payments | undefined {
  return key && webhookSecret ? stripePayments({ key, webhookSecret, tenant, url }) : undefined;
}

/** Apart from BURSAR_SMTP_URL, so that setting up sign-in mail lets no agent write to a customer. */
function liveMail({ BURSAR_SUPPORT_SMTP_URL: smtpUrl, BURSAR_SUPPORT_MAIL_FROM: from }: Environment): Mail | undefined {
  return smtpUrl && from ? smtpMail({ smtpUrl, from }) : undefined;
}

/** Lists are joined, and so are maps. */
function merge(own: Definitions, added: Definitions): Definitions {
  const joined = Object.entries(added).map(([part, more]: [string, object]) => {
    const both = [own[part as keyof Definitions] ?? [], more];
    return [part, Array.isArray(more) ? both.flat() : Object.assign({}, ...both)];
  });
  return { ...own, ...(Object.fromEntries(joined) as Definitions) };
}

export async function withSupport(config: Config | undefined, environment: Environment): Promise<Config> {
  const support = supportConfig({
    model: await chooseModel(environment),
    refundCaps: environment.BURSAR_REFUND_CAPS,
    payments: stripeFrom(environment),
    mail: liveMail(environment),
  });
  return async (database) =>
    merge(typeof config === 'function' ? await config(database) : (config ?? {}), support(database));
}
