import type { Logger } from 'pino';
import type { Caller } from '../core/identity.ts';
import type { Refusable } from '../core/refusal.ts';
import type { CommandInput, CommandName, CommandResult } from '../core/rules.ts';
import type { Storage } from '../store/transaction.ts';
import type { Writer } from '../store/writer.ts';
import type { Turnstile } from './turnstile.ts';

/** What the parts of the runtime share. */
export interface Services {
  storage: Storage;
  writer: Writer;
  turnstile: Turnstile;
  log: Logger;
  /** Logs an error from a tool or an agent, without its message. */
  reportThrown: (error: unknown, about: object) => void;
  /** Fires when the runtime has stopped waiting for its work. */
  stopped: AbortSignal;
}

/** Who a call is from. The admin token and platform keys belong to no tenant, and may name one. */
export interface Access {
  tenantId?: string;
  caller: Caller;
}

export const asSystem = <Name extends CommandName>(
  { writer }: Services,
  tenantId: string,
  name: Name,
  input: CommandInput<Name>,
): Promise<Refusable<CommandResult<Name>>> => writer.submit({ name, tenantId, caller: { kind: 'system' }, input });

/** What the value would be after crossing the network: plain JSON that shares nothing with the original. */
export const overTheWire = <Value>(value: Value): Value => JSON.parse(JSON.stringify(value ?? null)) as Value;
