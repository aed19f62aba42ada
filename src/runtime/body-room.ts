// Bounds the memory that large request bodies take, and shares it between tenants.
import type { IncomingMessage } from 'node:http';
import { BursarError, problem } from '../api/problem.ts';
import { isRefusal } from '../core/refusal.ts';
import { FairShare, type Release } from '../store/fair-share.ts';
import { asOutage } from '../store/writer.ts';

export type { Release };

/** The most that is read for a caller who is not yet known, or without room being made for it. */
export const SMALL_BODY_BYTES = 16 * 1024;

/** Room for the large bodies that are being read or worked on. The rest wait unread, in their sockets. */
export class BodyRoom {
  readonly #share: FairShare;
  readonly #maxBodyBytes: number;

  constructor(maxBodyBytes: number, bytesPerTenant: number) {
    this.#maxBodyBytes = maxBodyBytes;
    const limits = { total: 2 * bytesPerTenant, perTenant: bytesPerTenant, waitingPerTenant: 500 };
    this.#share = new FairShare({ what: 'large requests', ...limits });
  }

  /** A body of unknown length counts as the largest until it has been read. One that is too large is never read. */
  bytesFor({ headers }: IncomingMessage): number {
    const bytes = headers['transfer-encoding'] ? this.#maxBodyBytes : Number(headers['content-length'] ?? 0);
    return bytes > SMALL_BODY_BYTES && bytes <= this.#maxBodyBytes ? bytes : 0;
  }

  async take(request: IncomingMessage, owner: string): Promise<Release> {
    const bytes = this.bytesFor(request);
    const release = bytes === 0 ? () => {} : await this.#share.take(owner, bytes).catch(asOutage);
    if (isRefusal(release)) throw new BursarError(release.problem);
    if (!request.destroyed) return release;
    release();
    throw new BursarError(problem('invalid_request', 'The connection closed before the body was read.'));
  }
}
