// Carries a W3C trace from the request that starts some work to the worker that does it, which may be hours later.
import { ROOT_CONTEXT, type SpanContext, trace } from '@opentelemetry/api';
import type { Trace } from '../core/decide.ts';

const TRACEPARENT = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/;

function parse(traceparent: string | null | undefined): SpanContext | undefined {
  const [, traceId, spanId, flags] = (traceparent && TRACEPARENT.exec(traceparent)) || [];
  return traceId && spanId ? { traceId, spanId, traceFlags: Number(`0x${flags}`), isRemote: true } : undefined;
}

export function traceOf(traceparent: string | null | undefined): Trace | undefined {
  const parent = parse(traceparent);
  return parent && { trace_id: parent.traceId, traceparent: traceparent as string };
}

/** That of the caller's active span, in a program that has set up OpenTelemetry. */
export function activeTrace(): Trace | undefined {
  const span = trace.getActiveSpan()?.spanContext();
  return span && traceOf(`00-${span.traceId}-${span.spanId}-0${span.traceFlags & 1}`);
}

/** Runs `work` in a span under `traceparent`. Without an OpenTelemetry SDK, it only runs it. */
export function continueTrace<Result>(
  traceparent: string | null | undefined,
  name: string,
  work: () => Promise<Result>,
): Promise<Result> {
  const parent = parse(traceparent);
  // Never under the active span: that is whichever request happened to wake the worker.
  const context = parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
  return trace.getTracer('bursar').startActiveSpan(name, {}, context, (span) => work().finally(() => span.end()));
}
