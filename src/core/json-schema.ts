// Validates tool arguments against the JSON Schemas of policy and of MCP servers, with no coercion and no defaults.
import { Ajv, type CodeKeywordDefinition, _ } from 'ajv';
import { Ajv2020, type ErrorObject, type KeywordDefinition, type ValidateFunction } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import type { FieldError } from '../api/problem.ts';
import type { Json, JsonObject } from '../api/values.ts';
import { canonical } from './hashing.ts';
import { REQUIRED_FIELD, UNKNOWN_FIELD, fieldName } from './validation.ts';

const isObject = (value: Json | undefined): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const mapValues = (map: JsonObject, change: (value: Json) => Json): JsonObject =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

const NOTHING_INSIDE = { maxProperties: 0, maxItems: 0 };

/** Makes a schema refuse, at every depth, the fields that it does not list. */
function closed(schema: Json): Json {
  const body = closedInside(schema === true ? {} : schema);
  return isObject(body) ? { ...body, unevaluatedProperties: false, unevaluatedItems: NOTHING_INSIDE } : body;
}

// A branch such as `allOf` lists only some of an object's fields, so the branch itself stays open.
function closedInside(schema: Json): Json {
  if (!isObject(schema)) return schema;
  const result: JsonObject = {};
  for (const [keyword, value] of Object.entries(schema)) {
    if (keyword === 'additionalProperties' && value !== false) continue;
    result[keyword] = closedKeyword(keyword, value);
  }
  return result;
}

function closedKeyword(keyword: string, value: Json): Json {
  if (keyword === 'items') return closed(value);
  if (keyword === 'then' || keyword === 'else') return closedInside(value);
  if (Array.isArray(value)) {
    if (keyword === 'prefixItems') return value.map(closed);
    return ['allOf', 'anyOf', 'oneOf'].includes(keyword) ? value.map(closedInside) : value;
  }
  if (!isObject(value)) return value;
  if (keyword === 'properties' || keyword === 'patternProperties') return mapValues(value, closed);
  return ['$defs', 'definitions', 'dependentSchemas'].includes(keyword) ? mapValues(value, closedInside) : value;
}

// A model chooses the text, and the check runs under a lock, so it must take linear time.
function linearRegExp(pattern: string): { test(text: string): boolean; toString(): string } {
  const compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
  return { test: (text) => compiled.matcher(text).find(), toString: () => pattern };
}

const linearUniqueItems: KeywordDefinition = {
  keyword: 'uniqueItems',
  type: 'array',
  error: { message: 'must not have duplicate items' },
  validate: (wanted: boolean, items: Json[]) =>
    !wanted || new Set(items.map((item) => canonical([item]))).size === items.length,
};

// Such as one with a lookahead. The server that wrote it still applies it.
function linearOrSkipped(pattern: string): ReturnType<typeof linearRegExp> {
  try {
    return linearRegExp(pattern);
  } catch {
    return { test: () => true, toString: () => pattern };
  }
}

const MAX_REFERENCES_FOLLOWED = 1_000_000;
let referencesFollowed = 0;

class TooManySteps extends Error {}

function countReference(): void {
  referencesFollowed += 1;
  if (referencesFollowed <= MAX_REFERENCES_FOLLOWED) return;
  throw new TooManySteps(`checking follows more than ${MAX_REFERENCES_FOLLOWED} of the schema's references`);
}

/** A few references that each lead to two more would take years to follow. */
function countReferences(ajv: Ajv | Ajv2020): void {
  for (const keyword of ['$ref', '$dynamicRef', '$recursiveRef']) {
    const plain = ajv.getKeyword(keyword) as CodeKeywordDefinition | false;
    if (!plain) continue;
    const code: CodeKeywordDefinition['code'] = (context) => {
      context.gen.code(_`${context.gen.scopeValue('func', { ref: countReference })}()`);
      plain.code(context);
    };
    ajv.removeKeyword(keyword).addKeyword({ ...plain, before: 'type', code });
  }
}

function passes(validate: ValidateFunction, args: JsonObject): boolean {
  referencesFollowed = 0;
  return validate(args);
}

function newAjv(validateSchema: boolean, foreign?: { dialect: Json | undefined }): Ajv | Ajv2020 {
  const regExp = Object.assign(foreign ? linearOrSkipped : linearRegExp, { code: 'linearRegExp' });
  const isOlder = typeof foreign?.dialect === 'string' && foreign.dialect.includes('/draft-0');
  const ajv = new (isOlder ? Ajv : Ajv2020)({
    strictSchema: !foreign,
    strictTypes: false,
    strictTuples: false,
    ownProperties: true,
    logger: false,
    validateSchema,
    // Either would make compiling slower than linear.
    inlineRefs: false,
    code: { regExp, optimize: false },
  });
  formats.default(ajv.removeKeyword('uniqueItems').addKeyword(linearUniqueItems));
  return ajv;
}

const schemaChecker = newAjv(true);
const validators = new LRUCache<string, ValidateFunction>({ max: 2000 });

/** A foreign schema is not the operator's to fix, so it is read in its own dialect, and unknown keywords are ignored. */
export type Strictness = 'closed' | 'as_written' | 'foreign';

function compile(
  { $schema: dialect, $async: _async, ...schema }: JsonObject,
  strictness: Strictness,
): ValidateFunction {
  const key = JSON.stringify([strictness, dialect, schema]);
  let validate = validators.get(key);
  if (!validate) {
    // An instance each, so that one tenant's `$id` is never visible to another's `$ref`.
    const ajv = newAjv(false, strictness === 'foreign' ? { dialect } : undefined);
    countReferences(ajv);
    validate = ajv.compile(strictness === 'closed' ? (closed(schema) as JsonObject) : schema);
    validators.set(key, validate);
  }
  return validate;
}

/** Says what is wrong with a schema, if anything. */
export function schemaFlaw(schema: JsonObject): string | undefined {
  // An asynchronous validator returns a promise, which would read as a pass.
  if ('$async' in schema) return '$async is not supported';
  try {
    const { $schema: _dialect, ...body } = schema;
    if (schemaChecker.validateSchema(body) !== true) return schemaChecker.errorsText(undefined, { dataVar: 'schema' });
    // Trying it finds a schema that refers to itself without end.
    passes(compile(schema, 'closed'), {});
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

function describeError({ instancePath, schemaPath, params, message = 'is not valid' }: ErrorObject): FieldError {
  const path = ['arguments', ...instancePath.split('/').slice(1)];
  const { missingProperty, additionalProperty, unevaluatedProperty, allowedValue, allowedValues } = params;
  const unknown: string | undefined = additionalProperty ?? unevaluatedProperty;
  if (unknown !== undefined) return { field: fieldName([...path, unknown]), message: UNKNOWN_FIELD };
  if (missingProperty !== undefined) return { field: fieldName([...path, missingProperty]), message: REQUIRED_FIELD };
  if (schemaPath.includes('/unevaluatedItems/'))
    return { field: fieldName(path), message: 'has contents that the schema does not list' };
  const allowed: Json | undefined = allowedValue ?? allowedValues;
  return { field: fieldName(path), message: allowed === undefined ? message : `${message} ${JSON.stringify(allowed)}` };
}

export function argumentErrors(schema: JsonObject, strictness: Strictness, args: JsonObject): FieldError[] {
  const validate = compile(schema, strictness);
  try {
    return passes(validate, args) ? [] : (validate.errors ?? []).map(describeError);
  } catch (error) {
    if (error instanceof TooManySteps) return [{ field: 'arguments', message: error.message }];
    throw error;
  }
}
