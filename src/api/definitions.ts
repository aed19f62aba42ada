// What an application plugs into Bursar: tools that run here, and agents that are hosted here.
import type { z } from 'zod';
import type { Bursar } from './operations.ts';
import type { CodeStage, MoneyFields } from './policy.ts';
import type { Run } from './runs.ts';
import type { Json, JsonObject, Labels } from './values.ts';

export interface ToolContext {
  /** From the credential, never from the model. */
  tenant: string;
  /** Which of the tool's providers to use. */
  stage: CodeStage;
  run: Pick<Run, 'id' | 'agent' | 'user' | 'labels'>;
  /** Decrypts the input of the hosted run that this run is, or descends from. */
  runInput(): Promise<Json | undefined>;
}

export interface AttemptContext extends ToolContext {
  actionId: string;
  /** The idempotency key for the provider. The same on every attempt. */
  providerKey: string;
  /** The W3C header of the request that proposed the call, or else started its run. */
  traceparent?: string | undefined;
  /** Set if an earlier attempt may have had an effect: how long ago the first such began. Providers forget keys. */
  inDoubtMs: number | undefined;
  /** Fires at the tool's timeout. A result that arrives later is still recorded. */
  signal: AbortSignal;
}

/** Reasons are shown to models and people and kept in events, so they must hold nothing private. */
export type ToolOutcome =
  | { outcome: 'succeeded' | 'submitted'; result?: Json; usd?: string; providerRequestId?: string }
  | { outcome: 'failed'; reason: string; usd?: string; providerRequestId?: string }
  | { outcome: 'unknown' | 'not_executed'; reason?: string };

export interface ToolDescription {
  summary?: string;
  facts?: JsonObject;
  resources?: string[];
}

type Awaitable<Value> = Value | Promise<Value>;

export interface ToolDefinition<Schema extends z.ZodObject = z.ZodObject> {
  name: string;
  description: string;
  schema: Schema;
  /** Change it when the same arguments would do something else: that voids open approvals. */
  version?: string;
  /** The default is `live`. With both, policy chooses, the default is `mock`, and the context says which it is. */
  stage?: CodeStage | CodeStage[];
  /** The arguments that form the business key. */
  uniqueBy?: (keyof z.output<Schema> & string)[];
  /** The arguments that may appear in events. */
  safeFields?: (keyof z.output<Schema> & string)[];
  money?: MoneyFields;
  /** Set only if the provider honours `providerKey`. It lets an unknown attempt be sent again. */
  idempotent?: boolean;
  /** After this long the outcome is unknown. The default is 60. */
  timeoutSeconds?: number;
  /** Returns why the call is not eligible, if so. Runs when proposed and again before each claim. */
  check?(args: z.output<Schema>, context: ToolContext): Awaitable<string | undefined>;
  /** Loads what an approver sees. */
  describe?(args: z.output<Schema>, context: ToolContext): Awaitable<ToolDescription>;
  /** A throw counts as unknown: return `failed` or `not_executed` only when that is certain. */
  execute(args: z.output<Schema>, context: AttemptContext): Awaitable<ToolOutcome>;
  /** Asks the provider what became of an attempt. Finding nothing proves nothing: return `undefined`. */
  reconcile?(args: z.output<Schema>, context: AttemptContext): Awaitable<ToolOutcome | undefined>;
}

export interface AgentContext<Input> {
  /** Reaches only this run and its children, and only while this worker holds the run. */
  bursar: Bursar;
  runId: string;
  input: Input;
  /** What the last `waiting` step saved. */
  state: string | undefined;
  /** The same each time that this step is tried, and different for the next one. */
  stepId: string;
  /** Fires when the run ends or moves to another worker. */
  signal: AbortSignal;
}

export type AgentStep =
  | { status: 'succeeded'; output?: Json }
  | { status: 'failed'; reason: string }
  | { status: 'waiting'; state: string; actionIds: string[] };

/** What a run is about, such as a ticket. A later run is refused if it gives the same id with other content. */
export interface Subject {
  id: string;
  content: Json;
  /** The field of the input that the refusal names. */
  field: string;
}

export interface AgentDefinition<Schema extends z.ZodType = z.ZodType> {
  name: string;
  input: Schema;
  /** The only tools that its runs may reach. */
  tools?: string[];
  /** Labels for the run, which budgets can match and tools can read. */
  labels?(input: z.output<Schema>): Labels;
  subject?(input: z.output<Schema>, context: { tenant: string }): Awaitable<Subject | undefined>;
  /** Inputs that the console offers to operators who start a run, such as open tickets. */
  suggestions?(context: { tenant: string }): Awaitable<{ title: string; detail?: string; input: Json }[]>;
  /** Works until the agent ends or has to wait. Called again, in any process, when an awaited action moves. */
  step(context: AgentContext<z.output<Schema>>): Promise<AgentStep>;
}

/** Runs one SQL statement on Bursar's database. */
export type Sql = <Row>(statement: string, values?: unknown[]) => Promise<Row[]>;

/** A PostgreSQL schema and its forward-only migrations, in order. */
export interface SchemaDefinition {
  name: string;
  migrations: string[];
}

/** A program to start and talk to over stdio, or an address that speaks streamable HTTP. */
export type McpServerDefinition = { stage?: CodeStage; timeoutSeconds?: number } & (
  | { command: string; args?: string[]; env?: Record<string, string>; cwd?: string }
  | { url: string; headers?: Record<string, string> }
);

export interface WebhookContext {
  /** Runs the action's `reconcile` now, and records what it finds. False means that the sender should try again. */
  lookUp: (tenant: string, actionId: string) => Promise<boolean>;
}

/** Anyone can reach it, so it must check the sender's signature. */
export type WebhookHandler = (request: Request, context: WebhookContext) => Awaitable<Response>;

export interface Definitions {
  tools?: ToolDefinition[];
  /** Their tools run through Bursar, and policy names them `<server>__<tool>`. */
  mcpServers?: Record<string, McpServerDefinition>;
  agents?: AgentDefinition[];
  schemas?: SchemaDefinition[];
  /** Each is served at `POST /hooks/<name>`. */
  webhooks?: Record<string, WebhookHandler>;
}

/** A config module's default export. The function form is for code that keeps tables of its own. */
export type Config = Definitions | ((database: { sql: Sql }) => Awaitable<Definitions>);

export const defineTool = <Schema extends z.ZodObject>(tool: ToolDefinition<Schema>): ToolDefinition =>
  tool as ToolDefinition;

export const defineAgent = <Schema extends z.ZodType>(agent: AgentDefinition<Schema>): AgentDefinition => agent;

export const defineConfig = (config: Config): Config => config;
