import { Button, RadioCards, Select, Text } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { useNavigate } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import { type Output, bursar } from '../api/client.ts';
import { useAgents } from '../api/queries.ts';
import { jsonEntry, readEntry } from '../format/json-form.ts';
import { useViewer } from '../session/identity.ts';
import { CommandDialog } from '../ui/command-dialog.tsx';
import { EntryInput } from '../ui/entry-input.tsx';
import { Labeled } from '../ui/labeled.tsx';
import { Muted } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { SafeText } from '../ui/safe-text.tsx';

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

function StartRunDialog({ onClose }: { onClose: () => void }): ReactNode {
  const agents = useAgents();
  const [agentName, setAgentName] = useState<string>();
  const [entry, setEntry] = useState(NO_INPUT);
  const agent = agents.data?.items.find(({ name }) => agentName === undefined || name === agentName);
  const { value: input } = readEntry(entry);
  const hasSuggestions = Boolean(agent?.suggestions.length);
  const navigate = useNavigate();
  const starting = useMutation({
    mutationFn: (name: string) => bursar.startRun({ agent: name, input }),
    onSuccess: ({ id }) => navigate({ to: '/runs/$runId', params: { runId: id } }),
  });

  function chooseAgent(name: string): void {
    setAgentName(name);
    setEntry(NO_INPUT);
  }

  return (
    <CommandDialog
      title="Start a run"
      description="It runs in your name, so you cannot approve what it proposes."
      submitLabel="Start run"
      canSubmit={agent !== undefined && input !== undefined && !(hasSuggestions && entry === NO_INPUT)}
      command={starting}
      onSubmit={() => agent && starting.mutate(agent.name)}
      onClose={onClose}
    >
      <Loaded query={agents}>
        {({ items }) => <AgentChoice items={items} value={agent?.name ?? ''} onChange={chooseAgent} />}
      </Loaded>
      {agent &&
        (hasSuggestions ? (
          <SuggestionChoice
            items={agent.suggestions}
            value={entry === NO_INPUT ? '' : entry.text}
            onChange={(text) => setEntry({ ...entry, text })}
          />
        ) : (
          <EntryInput
            label="Input"
            hint="This agent suggests nothing, so give its input as JSON."
            entry={entry}
            onChange={setEntry}
          />
        ))}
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
