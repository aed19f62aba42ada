// Calls a `defineTool`'s code, and trusts nothing about what comes back.
import { z } from 'zod';
import type { AttemptContext, ToolContext, ToolDefinition, ToolOutcome } from '../api/definitions.ts';
import { CodeStage, Seconds } from '../api/policy.ts';
import { ExactObject, Id, type JsonObject, JsonValue, Name, Usd, text } from '../api/values.ts';
import type { Prepared } from '../core/actions/new-action.ts';
import { DEFAULT_CLAIM_SECONDS, type ToolCode } from '../core/actions/tools.ts';
import { digest } from '../core/hashing.ts';
import { SECOND_MS } from '../core/time.ts';
import { fieldErrors } from '../core/validation.ts';
import { TIMED_OUT, within } from './patience.ts';
import type { Offer, RunnableTool } from './runnable-tool.ts';
import { overTheWire } from './services.ts';
import { type Shape, unknownFields } from './unknown-fields.ts';

const Reason = text(500);
const billed = { usd: Usd.optional(), providerRequestId: Id.optional() };

const Outcome: z.ZodType<ToolOutcome> = z.discriminatedUnion('outcome', [
  z.object({ outcome: z.enum(['succeeded', 'submitted']), result: JsonValue.optional(), ...billed }),
  z.object({ outcome: z.literal('failed'), reason: Reason, ...billed }),
  z.object({ outcome: z.enum(['unknown', 'not_executed']), reason: Reason.optional() }),
]);

const Description = z.object({
  summary: z.string().optional(),
  facts: (JsonValue as z.ZodType<JsonObject>).optional(),
  resources: z.array(Id).max(100).optional(),
});

export class HostedTool implements RunnableTool {
  readonly name: string;
  readonly code: ToolCode;
  readonly timeoutMs: number;
  readonly #definition: ToolDefinition;
  readonly #shape: Shape;
  readonly #schema: z.ZodType<JsonObject>;

  constructor(definition: ToolDefinition) {
    const { name, schema, version, timeoutSeconds = DEFAULT_CLAIM_SECONDS } = definition;
    if (!Name.safeParse(name).success) throw new Error(`"${name}" cannot be a tool's name.`);
    if (!Seconds.safeParse(timeoutSeconds).success) throw new Error(`${name}: timeoutSeconds must be 1 to 86400.`);
    const stages = z
      .array(CodeStage)
      .min(1)
      .safeParse([definition.stage ?? 'live'].flat());
    if (!stages.success) throw new Error(`${name}: stage must be "mock", "live" or a list of both.`);
    this.name = name;
    this.timeoutMs = timeoutSeconds * SECOND_MS;
    this.#definition = definition;
    this.#schema = schema.strict().pipe(ExactObject as z.ZodType<JsonObject, Record<string, unknown>>);
    this.#shape = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
    this.code = {
      hash: digest({ version, schema: this.#shape }),
      stages: stages.data,
      uniqueBy: definition.uniqueBy,
      safeFields: definition.safeFields,
      money: definition.money,
      idempotent: definition.idempotent === true,
      canLookUp: definition.reconcile !== undefined,
      claimSeconds: timeoutSeconds,
    };
  }

  get offer(): Offer {
    const definition = { description: this.#definition.description, inputSchema: this.#shape as JsonObject };
    return { name: this.name, code: this.code, definition };
  }

  /** Parses the arguments, this once: the result is what is stored, shown and executed. */
  async prepare(given: JsonObject, context: ToolContext): Promise<Prepared> {
    const { code } = this;
    const parsed = await this.#schema.safeParseAsync(given);
    if (!parsed.success) return { code, arguments: given, errors: fieldErrors(parsed.error, ['arguments']) };
    const errors = unknownFields(this.#shape, given);
    if (errors.length > 0) return { code, arguments: given, errors };
    const args = overTheWire(parsed.data);
    const { ineligible } = await this.recheck(args, context);
    if (ineligible !== undefined) return { code, arguments: args, ineligible };
    const described = await this.#inTime(this.#definition.describe?.(overTheWire(args), context));
    return { code, arguments: args, ...Description.parse(overTheWire(described ?? {})) };
  }

  async recheck(args: JsonObject, context: ToolContext): Promise<Pick<Prepared, 'code' | 'ineligible'>> {
    const found = await this.#inTime(this.#definition.check?.(overTheWire(args), context));
    return { code: this.code, ineligible: Reason.optional().parse(found) };
  }

  async execute(args: JsonObject, context: AttemptContext): Promise<ToolOutcome> {
    return Outcome.parse(overTheWire(await this.#definition.execute(overTheWire(args), context)));
  }

  async lookUp(args: JsonObject, context: AttemptContext): Promise<ToolOutcome | null> {
    const found = await this.#inTime(this.#definition.reconcile?.(overTheWire(args), context));
    return Outcome.nullable().parse(overTheWire(found));
  }

  async #inTime<Value>(work: Value | Promise<Value>): Promise<Value> {
    const result = await within(this.timeoutMs, Promise.resolve(work));
    if (result === TIMED_OUT) throw new DOMException(`${this.name} did not answer in time`, 'TimeoutError');
    return result;
  }
}
