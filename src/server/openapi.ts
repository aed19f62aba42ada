// The OpenAPI document, made from the same schemas that validate requests.
import { z } from 'zod';
import { type OperationName, operations } from '../api/operations.ts';
import { STATUS_BY_CODE } from '../api/problem.ts';
import { API_PREFIX, OPERATION_NAMES, ROUTES, hasBody, pathParameters } from '../api/routes.ts';

const PROBLEM = {
  type: 'object',
  required: ['type', 'title', 'status', 'code', 'detail'],
  properties: {
    type: { type: 'string' },
    title: { type: 'string' },
    status: { type: 'integer' },
    code: { enum: Object.keys(STATUS_BY_CODE) },
    detail: { type: 'string' },
  },
};

function jsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  // As input, so that answers stay open to the fields that later versions add.
  const { $schema: _dialect, ...described } = z.toJSONSchema(schema, { io: 'input' });
  return described;
}

function describe(name: OperationName): object {
  const route = ROUTES[name];
  const { summary, input, output } = operations[name];
  const inPath = pathParameters(route);
  const { properties = {}, required = [], ...rest } = jsonSchema(input);
  const fields = Object.entries(properties);
  const parameters = fields
    .filter(([field]) => inPath.includes(field) || !hasBody(route))
    .map(([field, schema]) => ({
      name: field,
      in: inPath.includes(field) ? 'path' : 'query',
      required: required.includes(field),
      schema,
    }));
  const body = {
    ...rest,
    properties: Object.fromEntries(fields.filter(([field]) => !inPath.includes(field))),
    required: required.filter((field) => !inPath.includes(field)),
  };
  return {
    operationId: name,
    summary,
    parameters,
    requestBody: hasBody(route) ? { required: true, content: { 'application/json': { schema: body } } } : undefined,
    responses: {
      [route.creates ? 201 : 200]: {
        description: 'Done',
        content: { 'application/json': { schema: jsonSchema(output) } },
      },
      default: { $ref: '#/components/responses/Problem' },
    },
  };
}

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const name of OPERATION_NAMES) {
    const { method, path } = ROUTES[name];
    (paths[API_PREFIX + path.replaceAll(/:(\w+)/g, '{$1}')] ??= {})[method.toLowerCase()] = describe(name);
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Bursar', version: '1' },
    security: [{ bearer: [] }],
    paths,
    components: {
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } },
      responses: { Problem: { description: 'Refused', content: { 'application/problem+json': { schema: PROBLEM } } } },
    },
  };
}
