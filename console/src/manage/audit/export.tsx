import { DropdownMenu, Progress } from '@radix-ui/themes';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { BursarError, exportEvents } from '../../../../src/client/index.ts';
import { type EventFilter, type ExportFormat, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Panel } from '../../ui/layout.tsx';
import { Notice, errorInWords } from '../../ui/notice.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { QuietButton } from '../parts/page.tsx';
import { counted } from '../parts/quantity.ts';
import { type FileSink, openSink } from './file-sink.ts';

type Status =
  | { state: 'running' | 'done'; count: number; progress: number }
  | { state: 'canceled' }
  | { state: 'failed'; reason: string };

interface Exporting {
  status?: Status;
  start: (format: ExportFormat) => Promise<void>;
  cancel: () => void;
}

function statusAfter(error: Error): Status {
  // Closing the file picker is an abort too.
  if (error.name === 'AbortError') return { state: 'canceled' };
  return { state: 'failed', reason: error instanceof BursarError ? errorInWords(error) : error.message };
}

export function useExport(filter: EventFilter): Exporting {
  const { tenant } = useViewer();
  const [status, setStatus] = useState<Status>();
  const controller = useRef<AbortController>(null);
  useEffect(() => () => controller.current?.abort(), []);
  async function start(format: ExportFormat): Promise<void> {
    const { signal } = (controller.current = new AbortController());
    let sink: FileSink | undefined;
    let count = 0;
    try {
      sink = await openSink(`${tenant}-events.${format}`);
      setStatus({ state: 'running', count, progress: 0 });
      for await (const chunk of exportEvents(bursar, format, filter)) {
        signal.throwIfAborted();
        await sink.write(chunk.text);
        count = chunk.count;
        setStatus({ state: 'running', count, progress: chunk.progress });
      }
      await sink.close();
      setStatus({ state: 'done', count, progress: 1 });
    } catch (error) {
      setStatus(statusAfter(error as Error));
      await sink?.abort();
    }
  }
  return { status, start, cancel: () => controller.current?.abort() };
}

export function ExportMenu({ exporting: { status, start } }: { exporting: Exporting }): ReactNode {
  return (
    <DropdownMenu.Root modal={false}>
      <DropdownMenu.Trigger disabled={status?.state === 'running'}>
        <QuietButton>
          Export <DropdownMenu.TriggerIcon />
        </QuietButton>
      </DropdownMenu.Trigger>
      <DropdownMenu.Content align="end">
        <DropdownMenu.Label>Every event that matches</DropdownMenu.Label>
        <DropdownMenu.Item onSelect={() => void start('csv')}>CSV, for a spreadsheet</DropdownMenu.Item>
        <DropdownMenu.Item onSelect={() => void start('jsonl')}>JSON Lines</DropdownMenu.Item>
      </DropdownMenu.Content>
    </DropdownMenu.Root>
  );
}

export function ExportStatus({ exporting: { status, cancel } }: { exporting: Exporting }): ReactNode {
  if (!status) return null;
  if (status.state === 'failed') {
    return (
      <Notice color="red">
        The export failed, and no events were saved. <SafeText>{status.reason}</SafeText>
      </Notice>
    );
  }
  if (status.state === 'running') {
    return (
      <Panel
        title="Exporting"
        hint={`${counted(status.count, 'event')} so far. Leaving this page cancels it.`}
        control={<QuietButton onClick={cancel}>Cancel export</QuietButton>}
      >
        <Progress aria-label="Exported" value={status.progress * 100} />
      </Panel>
    );
  }
  return (
    <output>
      <Notice color="gray">
        {status.state === 'done' ? `Exported ${counted(status.count, 'event')}.` : 'Canceled. No events were saved.'}
      </Notice>
    </output>
  );
}
