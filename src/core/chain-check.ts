// Checks one tenant's log as it streams past, in constant memory, and names the first bad place.
import type { Event } from '../api/events.ts';
import { type ChainHead, PRUNED_EVENT, appendEvent, chainStart } from './events.ts';
import { PLATFORM_ID } from './platform.ts';

/** A head of a tenant's chain, kept outside the database. */
export interface Checkpoint extends ChainHead {
  tenant: string;
}

export interface Flaw {
  kind:
    | 'edited'
    | 'deleted'
    | 'inserted'
    | 'reordered'
    | 'truncated'
    | 'rewritten'
    | 'other_tenant'
    | 'filtered'
    | 'unreadable'
    | 'no_checkpoint';
  /** The first event that cannot be trusted. */
  seq?: number;
  /** Where that shows in a file. */
  line?: number;
  detail: string;
}

export interface Verdict {
  tenant: string | undefined;
  count: number;
  first_seq: number | undefined;
  last_seq: number | undefined;
  /** The last event that a checkpoint vouches for. */
  vouched_seq: number | undefined;
  flaw: Flaw | undefined;
}

interface Placed {
  event: Event;
  line: number | undefined;
}

/** What stands where the event after `head` should. No event means a line that cannot be read. */
interface Break extends Partial<Placed> {
  head: ChainHead;
  /** The rightful event came later. */
  isDisplaced?: true;
}

const FIELD_COUNT = 8;
const FILTERED_FIELDS = ['type', 'actor', 'action_id'] as const;
const UNFILTERED = 'Only an export with no filter can be verified.';

/** An export can lack events for innocent reasons, which a database does not have. */
const INNOCENT_CAUSES: Partial<Record<Flaw['kind'], string>> = {
  deleted: `If the export was filtered, that is why. ${UNFILTERED}`,
  truncated: 'If the export was filtered or is older than the last checkpoint, export it again.',
};

/** A field that no event has would be outside the hash. */
function follows(head: ChainHead, event: Event): boolean {
  const isNext = event.seq === head.seq + 1 && Object.keys(event).length === FIELD_COUNT;
  return isNext && appendEvent(head, event.at, event).hash === event.hash;
}

const span = (from: number, to: number): string => (from === to ? `Event ${from} is` : `Events ${from} to ${to} are`);

function edited({ event: { seq }, line }: Placed, canBeEarlier: boolean): Flaw {
  const earlier = canBeEarlier ? `, or event ${seq - 1} was and got a new hash` : '';
  return { kind: 'edited', seq, line, detail: `Event ${seq} does not match its hash: it was edited${earlier}.` };
}

function deleted(seq: number, { event, line }: Placed): Flaw {
  return { kind: 'deleted', seq, line, detail: `${span(seq, event.seq - 1)} missing.` };
}

function flawOfBreak({ head, event, line, isDisplaced }: Break): Flaw {
  const seq = head.seq + 1;
  if (!event) return { kind: 'unreadable', seq, line, detail: `What should be event ${seq} is damaged or cut short.` };
  if (event.seq < seq) {
    const detail = `Event ${event.seq} comes again after event ${head.seq}: one of the two was inserted.`;
    return { kind: 'inserted', seq: event.seq, line, detail };
  }
  if (!isDisplaced) return event.seq === seq ? edited({ event, line }, true) : deleted(seq, { event, line });
  if (event.seq === seq) return { kind: 'inserted', seq, line, detail: `An event was inserted before event ${seq}.` };
  return { kind: 'reordered', seq, line, detail: `Event ${seq} is out of order: event ${event.seq} is in its place.` };
}

export class ChainCheck {
  readonly #expectedTenant: string | undefined;
  readonly #checkpoints: Checkpoint[];
  readonly #isExport: boolean;
  /** The hashes that the log has where any checkpoint points. */
  readonly #hashes = new Map<number, string | undefined>();
  #first: Placed | undefined;
  #head: ChainHead = { seq: 0, hash: '' };
  #break: Break | undefined;
  /** What the log itself says came just before its first event. */
  #anchor: (Checkpoint & { saidAtSeq: number }) | undefined;
  #count = 0;
  #gaps = 0;
  #lowestSeq = Infinity;
  #lastSeq = 0;
  /** What a filter could have selected all events so far by. */
  #sharedFields: (typeof FILTERED_FIELDS)[number][] = [...FILTERED_FIELDS];
  #areAllOfRuns = true;

  constructor(expectedTenant: string | undefined, checkpoints: Checkpoint[], source: 'export' | 'database') {
    this.#isExport = source === 'export';
    this.#expectedTenant = expectedTenant;
    this.#checkpoints = checkpoints;
    for (const { seq } of checkpoints) this.#hashes.set(seq, undefined);
  }

  add(event: Event, line?: number): void {
    // The first is taken on trust until the end, since the record of a pruning comes later in the log.
    const isFirst = this.#first === undefined;
    this.#first ??= { event, line };
    this.#observe(event, this.#first.event);
    if (this.#break) {
      if (follows(this.#break.head, event)) this.#break.isDisplaced = true;
    } else if (isFirst || follows(this.#head, event)) {
      this.#head = event;
      if (this.#hashes.has(event.seq)) this.#hashes.set(event.seq, event.hash);
    } else {
      this.#break = { head: this.#head, event, line };
    }
  }

  addUnreadable(line: number): void {
    this.#break ??= { head: this.#head, line };
  }

  #observe(event: Event, first: Event): void {
    this.#count += 1;
    if (event.seq > this.#lastSeq + 1) this.#gaps += 1;
    this.#lastSeq = event.seq;
    this.#lowestSeq = Math.min(this.#lowestSeq, event.seq);
    this.#areAllOfRuns &&= event.run_id !== null;
    this.#sharedFields = this.#sharedFields.filter((field) => first[field] !== null && event[field] === first[field]);
    const anchor = event.type === PRUNED_EVENT ? (event.data.anchor as Checkpoint | null | undefined) : undefined;
    if (typeof anchor?.tenant === 'string' && anchor.seq < first.seq)
      this.#anchor = { ...anchor, saidAtSeq: event.seq };
  }

  #tenant(): string | undefined {
    const first = this.#first?.event;
    if (first?.seq !== 1) return this.#anchor?.tenant;
    const named = [first.data.tenant, PLATFORM_ID, this.#expectedTenant];
    return named.find((tenant): tenant is string => typeof tenant === 'string' && follows(chainStart(tenant), first));
  }

  #checkTenant(tenant: string | undefined): Flaw | undefined {
    if (tenant === undefined) return undefined;
    const whose = `This is the log of the tenant "${tenant}"`;
    if ((this.#expectedTenant ?? tenant) !== tenant)
      return { kind: 'other_tenant', detail: `${whose}, not of "${this.#expectedTenant}".` };
    const isCovered = this.#checkpoints.length === 0 || this.#checkpoints.some((point) => point.tenant === tenant);
    return isCovered ? undefined : { kind: 'other_tenant', detail: `${whose}, and no checkpoint is of that tenant.` };
  }

  /** An export does not record its filter, so this goes by what it leaves out. */
  #checkFilter({ event }: Placed): Flaw | undefined {
    const gaps = this.#gaps - Number(this.#anchor?.seq === event.seq - 1);
    const isSparse = this.#lastSeq - (this.#anchor?.seq ?? 0) >= 2 * this.#count;
    const isSelection = this.#sharedFields.length > 0 || this.#areAllOfRuns || isSparse;
    if (!this.#isExport || gaps < 2 || !isSelection || this.#break?.isDisplaced) return undefined;
    const detail = `This looks like a filtered export: events are missing in ${gaps} places. ${UNFILTERED}`;
    return { kind: 'filtered', detail };
  }

  #checkStart(first: Placed, tenant: string | undefined): Flaw | undefined {
    const { event, line } = first;
    const anchor = this.#anchor;
    if (event.seq === 1) return tenant === undefined ? edited(first, false) : undefined;
    // A damaged record of the pruning is itself the first bad place.
    if (anchor && (follows(anchor, event) || anchor.saidAtSeq === this.#break?.event?.seq)) return undefined;
    if (this.#lowestSeq < event.seq) {
      const seq = this.#lowestSeq;
      return flawOfBreak({ ...first, head: { seq: seq - 1, hash: '' }, isDisplaced: true });
    }
    if (anchor) return anchor.seq + 1 === event.seq ? edited(first, false) : deleted(anchor.seq + 1, first);
    const detail = `The log starts at event ${event.seq}, and holds no record that those before were pruned.`;
    return { kind: 'deleted', seq: 1, line, detail };
  }

  #checkCheckpoints(tenant: string | undefined, firstSeq: number): Pick<Verdict, 'flaw' | 'vouched_seq'> {
    if (this.#anchor) this.#hashes.set(this.#anchor.seq, this.#anchor.hash);
    const own = this.#checkpoints.filter((point) => point.tenant === tenant).sort((a, b) => a.seq - b.seq);
    let vouched_seq: number | undefined;
    const flawed = (flaw: Flaw | undefined): Pick<Verdict, 'flaw' | 'vouched_seq'> => ({ flaw, vouched_seq });
    for (const { seq, hash } of own) {
      const found = this.#hashes.get(seq);
      if (found === hash) vouched_seq = seq;
      else if (found !== undefined) {
        const from = Math.min(seq, vouched_seq === undefined ? firstSeq : vouched_seq + 1);
        const detail = `The chain was rewritten between events ${from} and ${seq}: event ${seq} has another hash than was recorded.`;
        return flawed({ kind: 'rewritten', seq: from, detail });
      }
    }
    if (this.#break) return flawed(flawOfBreak(this.#break));
    const [seq, latestSeq] = [this.#head.seq + 1, own.at(-1)?.seq ?? 0];
    if (latestSeq >= seq) {
      const detail = `${span(seq, latestSeq)} missing from the end.`;
      return flawed({ kind: 'truncated', seq, detail });
    }
    // Or whoever rewrote the chain could pass it off as pruned.
    const detail = `Every checkpoint is of an event before ${firstSeq}, where the log now starts, so none vouches for it.`;
    return flawed(own.length > 0 && vouched_seq === undefined ? { kind: 'no_checkpoint', detail } : undefined);
  }

  finish(): Verdict {
    const [first, tenant] = [this.#first, this.#tenant()];
    const about = { tenant, count: this.#count, first_seq: first?.event.seq, last_seq: first && this.#lastSeq };
    const early: Flaw | undefined = first
      ? (this.#checkTenant(tenant) ?? this.#checkFilter(first) ?? this.#checkStart(first, tenant))
      : { kind: 'truncated', detail: 'The log holds no events.' };
    if (!first) return { ...about, vouched_seq: undefined, flaw: early };
    const { flaw, vouched_seq } = early
      ? { flaw: early, vouched_seq: undefined }
      : this.#checkCheckpoints(tenant, first.event.seq);
    const excuse = this.#isExport && flaw && INNOCENT_CAUSES[flaw.kind];
    return { ...about, vouched_seq, flaw: excuse ? { ...flaw, detail: `${flaw.detail} ${excuse}` } : flaw };
  }
}
