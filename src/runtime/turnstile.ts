// Keeps bad credentials, and calls past the rate limit, out of a tenant's queues.
// It grants nothing: each command and read still checks its credential against the tenant's state.
import { LRUCache } from 'lru-cache';
import { problem } from '../api/problem.ts';
import { type Caller, UNAUTHENTICATED } from '../core/identity.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import { type Refusable, Refusal } from '../core/refusal.ts';
import { SECOND_MS } from '../core/time.ts';
import { type Claimant, findGenuine } from '../store/credentials.ts';
import type { Storage } from '../store/transaction.ts';
import { unavailable } from '../store/writer.ts';

export const DEFAULT_RATE_LIMIT = 100_000;
const MAX_KNOWN = 100_000;
const MAX_UNCHECKED = 10_000;

type Visitor = { tenantId?: string | undefined; caller: Caller };

/** Undefined for the admin token and Bursar's own work, which are neither looked up nor counted. */
function credentialOf({ tenantId, caller }: Visitor): string | undefined {
  if (caller.kind === 'member') return `${tenantId}/${caller.memberId}`;
  return 'credentialId' in caller ? caller.credentialId : undefined;
}

export class Turnstile {
  readonly #storage: Storage;
  readonly #rateLimit: number;
  readonly #tooFast: Refusal;
  /** The credentials that were good when last used. */
  readonly #known = new LRUCache<string, true>({ max: MAX_KNOWN });
  readonly #unchecked = new Map<string, Promise<Refusal | undefined>>();
  #nextLookup: { claimants: Claimant[]; genuine: Promise<Set<Claimant>> } | undefined;
  #lastLookup: Promise<unknown> = Promise.resolve();
  #second = 0;
  readonly #callsThisSecond = new Map<string, number>();

  constructor(storage: Storage, rateLimit = DEFAULT_RATE_LIMIT) {
    if (!Number.isInteger(rateLimit) || rateLimit < 1) throw new Error('rateLimit must be a whole number from 1.');
    this.#storage = storage;
    this.#rateLimit = rateLimit;
    const detail = `This tenant may make ${rateLimit} calls a second. Repeat the call in a second.`;
    this.#tooFast = new Refusal(problem('rate_limited', detail), null);
  }

  /** Refuses a bad credential. One that this process knows costs no query. */
  screen(visitor: Visitor): Promise<Refusal | undefined> | Refusal | undefined {
    const credential = credentialOf(visitor);
    if (credential === undefined || this.#known.get(credential)) return undefined;
    const underWay = this.#unchecked.get(credential);
    if (underWay) return underWay;
    if (this.#unchecked.size >= MAX_UNCHECKED) return unavailable('Too many new credentials are being checked.');
    const checking = this.#lookUp(visitor)
      .then((isGenuine) => (isGenuine ? void this.#known.set(credential, true) : UNAUTHENTICATED))
      .finally(() => this.#unchecked.delete(credential));
    this.#unchecked.set(credential, checking);
    return checking;
  }

  /** Counts a screened call against its tenant's rate. */
  count(visitor: Visitor, tenantId: string): Refusal | undefined {
    if (credentialOf(visitor) === undefined) return undefined;
    const second = Math.floor((this.#storage.clock ?? Date.now)() / SECOND_MS);
    if (second !== this.#second) this.#callsThisSecond.clear();
    this.#second = second;
    const calls = (this.#callsThisSecond.get(tenantId) ?? 0) + 1;
    this.#callsThisSecond.set(tenantId, calls);
    return calls > this.#rateLimit ? this.#tooFast : undefined;
  }

  /** Returns a call's answer, having forgotten a credential that turned out to be revoked or expired. */
  learn<Answer>(visitor: Visitor, answer: Answer): Answer {
    if (answer === UNAUTHENTICATED) this.#known.delete(credentialOf(visitor) ?? '');
    return answer;
  }

  /** All three steps, for a call in the credential's own tenant. */
  async pass<Result>(visitor: Claimant, work: () => Promise<Refusable<Result>>): Promise<Refusable<Result>> {
    return (await this.screen(visitor)) ?? this.count(visitor, visitor.tenantId) ?? this.learn(visitor, await work());
  }

  /** One lookup at a time takes all who came during the last, so any number of bad tokens use one connection. */
  async #lookUp({ tenantId = PLATFORM_ID, caller }: Visitor): Promise<boolean> {
    if (!this.#nextLookup) {
      const claimants: Claimant[] = [];
      const genuine = this.#lastLookup.then(() => {
        this.#nextLookup = undefined;
        return findGenuine(this.#storage, claimants);
      });
      this.#nextLookup = { claimants, genuine };
      this.#lastLookup = genuine.catch(() => {});
    }
    const claimant = { tenantId: caller.kind === 'platform' ? PLATFORM_ID : tenantId, caller };
    this.#nextLookup.claimants.push(claimant);
    return (await this.#nextLookup.genuine).has(claimant);
  }
}
