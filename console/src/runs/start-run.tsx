import { Button, RadioCards, SegmentedControl, Select, Text } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { useNavigate } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import { type Json, type Output, bursar } from '../api/client.ts';
import { useAgents } from '../api/queries.ts';
import { type Entry, jsonEntry, readEntry } from '../format/json-form.ts';
import { badInput } from '../manage/parts/inputs.tsx';
import { useViewer } from '../session/identity.ts';
import { CommandDialog } from '../ui/command-dialog.tsx';
import { EntryInput } from '../ui/entry-input.tsx';
import { Labeled } from '../ui/labeled.tsx';
import { Muted } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { NewInput, errorAt, formOf, inputFrom } from './new-input.tsx';

type Agent = Output<'listAgents'>['items'][number];

interface ChoiceProps<Item> {
  items: Item[];
  value: string;
  onChange: (value: string) => void;
}

function AgentChoice({ items, value, onChange }: ChoiceProps<Agent>): ReactNode {
  if (items.length === 0) return <Muted>This server hosts no agents. Your own backend starts its runs.</Muted>;
  return (
    <Labeled label="Agent">
      {(control) => (
        <Select.Root size="3" value={value} onValueChange={onChange}>
          <Select.Trigger {...control} />
          <Select.Content position="popper">
            {items.map(({ name }) => (
              <Select.Item key={name} value={name}>
                <SafeText>{name}</SafeText>
              </Select.Item>
            ))}
          </Select.Content>
        </Select.Root>
      )}
    </Labeled>
  );
}

/** A suggestion is known by its input, so the choice holds even if the list changes. */
function SuggestionChoice({ items, value, onChange }: ChoiceProps<Agent['suggestions'][number]>): ReactNode {
  return (
    <RadioCards.Root
      className="suggestions"
      aria-label="What to work on"
      columns="1"
      gap="2"
      size="1"
      value={value}
      onValueChange={onChange}
    >
      {items.map(({ title, detail, input }, index) => (
        <RadioCards.Item key={index} value={jsonEntry(input).text} className="option">
          <Text weight="bold">
            <SafeText>{title}</SafeText>
          </Text>
          {detail && (
            <Text color="gray">
              <SafeText>{detail}</SafeText>
            </Text>
          )}
        </RadioCards.Item>
      ))}
    </RadioCards.Root>
  );
}

const NO_INPUT = jsonEntry({});
const SEE_FIELDS = badInput('Correct the fields that are marked above.');

function GivenInput({
  agent,
  entry,
  onChange,
}: {
  agent: Agent;
  entry: Entry;
  onChange: (entry: Entry) => void;
}): ReactNode {
  if (agent.suggestions.length === 0) {
    const hint = 'This agent suggests nothing, so give its input as JSON.';
    return <EntryInput label="Input" hint={hint} entry={entry} onChange={onChange} />;
  }
  return (
    <SuggestionChoice
      items={agent.suggestions}
      value={entry === NO_INPUT ? '' : entry.text}
      onChange={(text) => onChange({ ...entry, text })}
    />
  );
}

function StartRunDialog({ onClose }: { onClose: () => void }): ReactNode {
  const agents = useAgents();
  const [agentName, setAgentName] = useState<string>();
  const [entry, setEntry] = useState(NO_INPUT);
  const [source, setSource] = useState('suggested');
  const agent = agents.data?.items.find(({ name }) => agentName === undefined || name === agentName);
  const hasSuggestions = Boolean(agent?.suggestions.length);
  const offered = agent && formOf(agent.input_schema);
  const form = source === 'new' || !hasSuggestions ? offered : undefined;
  const { value: given } = readEntry(entry);
  const navigate = useNavigate();
  const starting = useMutation({
    mutationFn: (request: { agent: string; input: Json | undefined }) => bursar.startRun(request),
    onSuccess: ({ id }) => navigate({ to: '/runs/$runId', params: { runId: id } }),
  });
  const isAtField = form && Object.keys(form.properties).some((field) => errorAt(form, field, starting.error));

  function chooseAgent(name: string): void {
    setAgentName(name);
    setEntry(NO_INPUT);
  }

  return (
    <CommandDialog
      title="Start a run"
      description="It runs in your name, so you cannot approve what it proposes."
      submitLabel="Start run"
      canSubmit={!!form || (!!agent && given !== undefined && !(hasSuggestions && entry === NO_INPUT))}
      command={{ isPending: starting.isPending, error: isAtField ? SEE_FIELDS : starting.error }}
      onSubmit={(data) => agent && starting.mutate({ agent: agent.name, input: form ? inputFrom(form, data) : given })}
      onClose={onClose}
    >
      <Loaded query={agents}>
        {({ items }) => <AgentChoice items={items} value={agent?.name ?? ''} onChange={chooseAgent} />}
      </Loaded>
      {offered && hasSuggestions && (
        <SegmentedControl.Root aria-label="Where the input comes from" value={source} onValueChange={setSource}>
          <SegmentedControl.Item value="suggested">Suggested</SegmentedControl.Item>
          <SegmentedControl.Item value="new">{offered.title}</SegmentedControl.Item>
        </SegmentedControl.Root>
      )}
      {form ? (
        <NewInput key={agent?.name} form={form} error={starting.error} />
      ) : (
        agent && <GivenInput agent={agent} entry={entry} onChange={setEntry} />
      )}
    </CommandDialog>
  );
}

export function StartRun(): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  if (!useViewer().roles.includes('operator')) return <Muted>An operator can start a run.</Muted>;
  return (
    <>
      <Button onClick={() => setIsOpen(true)}>Start a run</Button>
      {isOpen && <StartRunDialog onClose={() => setIsOpen(false)} />}
    </>
  );
}
