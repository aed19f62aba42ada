import { type DestinationStream, type Logger, pino } from 'pino';

const framesOf = (error: Error): string[] =>
  (error.stack ?? '')
    .slice(String(error).length)
    .split('\n')
    .filter((line) => /^\s+at /.test(line))
    .map((line) => line.trim());

/** For errors from tools, models and agents, whose messages may quote private data. */
const withoutMessage = (error: unknown): object =>
  error instanceof Error ? { type: error.name, stack: framesOf(error) } : { type: typeof error };

/** For Bursar's own errors. Other properties are dropped: a driver's may hold rows or connection settings. */
const withMessage = (error: unknown): object => {
  const { message, code } = (error ?? {}) as { message?: string; code?: string };
  return { ...withoutMessage(error), message, code };
};

export const createLogger = (level: string, destination: DestinationStream = process.stderr): Logger =>
  pino({ level, serializers: { err: withMessage, thrown: withoutMessage } }, destination);
