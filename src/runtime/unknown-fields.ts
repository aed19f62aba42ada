// Finds the arguments that a tool's own JSON Schema does not list, where its validator would let them pass.
import type { z } from 'zod';
import type { FieldError } from '../api/problem.ts';
import type { Json } from '../api/values.ts';
import { UNKNOWN_FIELD, fieldName, own } from '../core/validation.ts';

export type Shape = z.core.JSONSchema.BaseSchema;

const referredTo = (root: Shape, reference: string): Shape | undefined =>
  reference
    .split('/')
    .slice(1)
    .reduce<Shape | undefined>((shape, key) => own(shape, key) as Shape | undefined, root);

function branchesOf(root: Shape, shapes: unknown[]): Shape[] {
  // A set visits what is added while it is read, and each shape only once.
  const branches = new Set(shapes as Shape[]);
  for (const { anyOf = [], oneOf = [], allOf = [], $ref } of branches) {
    const referred = $ref?.startsWith('#') && referredTo(root, $ref);
    for (const branch of [...anyOf, ...oneOf, ...allOf, ...(referred ? [referred] : [])]) branches.add(branch);
  }
  return [...branches];
}

/** An object that lists no fields, or that describes its other fields, is a map and takes any. */
export function unknownFields(root: Shape, args: Json): FieldError[] {
  function search(shapes: unknown[], value: Json | undefined, path: string[]): FieldError[] {
    if (typeof value !== 'object' || value === null) return [];
    const branches = branchesOf(root, shapes);
    return Object.entries(value).flatMap(([key, child]) => {
      const listed = branches.flatMap(
        (shape) =>
          (Array.isArray(value) ? shape.items : (own(shape.properties, key) ?? shape.additionalProperties)) || [],
      );
      const isUnknown = listed.length === 0 && !Array.isArray(value) && branches.some(({ properties }) => properties);
      return isUnknown
        ? { field: fieldName([...path, key]), message: UNKNOWN_FIELD }
        : search(listed, child, [...path, key]);
    });
  }
  return search([root], args, ['arguments']);
}
