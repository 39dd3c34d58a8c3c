/** Trace context in jobs' headers.  Without an OpenTelemetry SDK, none of this does anything. */
import { ROOT_CONTEXT, type Span, SpanKind, SpanStatusCode, context, propagation, trace } from '@opentelemetry/api';

import type { Job } from './job.js';

const tracer = trace.getTracer('retry-queue');

/** Adds the active context, unless the headers have one. */
export function withTraceContext(headers: Record<string, unknown> | undefined): Record<string, unknown> {
  const carrier = {};

  if (headers?.traceparent === undefined) propagation.inject(context.active(), carrier);
  return { ...carrier, ...headers };
}

/** Runs a handler in a span under its producer's. */
export function inSpan(job: Job, work: () => unknown): unknown {
  const parent = propagation.extract(ROOT_CONTEXT, job.headers);
  const attributes = {
    'messaging.system': 'retry_queue',
    'messaging.operation.type': 'process',
    'messaging.destination.name': job.queue,
    'messaging.message.id': job.id,
  };
  const span = tracer.startSpan(`process ${job.queue}`, { kind: SpanKind.CONSUMER, attributes }, parent);

  if (parent === ROOT_CONTEXT && !trace.isSpanContextValid(span.spanContext())) return work();
  return context.with(trace.setSpan(parent, span), () => recording(span, work));
}

async function recording(span: Span, work: () => unknown): Promise<unknown> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof Error) span.recordException(error);
    span.setStatus({ code: SpanStatusCode.ERROR });
    throw error;
  } finally {
    span.end();
  }
}
