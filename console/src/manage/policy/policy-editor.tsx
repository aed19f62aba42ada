import { Button } from '@radix-ui/themes';
import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { readPolicyText } from '../../../../src/format/policy-text.ts';
import { type Output, type Policy, bursar, fieldErrorsOf } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { CommandError, Notice } from '../../ui/notice.tsx';
import { DialogButton, CommandForm } from '../parts/dialog-button.tsx';
import { QuietButton } from '../parts/page.tsx';
import { Difference, VersionDifference } from './difference.tsx';
import { policyToYaml } from './to-yaml.ts';
import { useDraft } from './use-draft.ts';
import { YamlInput } from './yaml-input.tsx';

function Conflict({ from, to, onAccept }: { from: number; to: number; onAccept: () => void }): ReactNode {
  return (
    <>
      <Notice color="amber">
        The policy became version {to} while you were editing version {from}. Your text is kept. Bring these changes
        into it, or saving will undo them.
      </Notice>
      <VersionDifference from={from} to={to} />
      <div>
        <QuietButton onClick={onAccept}>Continue from version {to}</QuietButton>
      </div>
    </>
  );
}

function Discard({ onDiscard }: { onDiscard: () => void }): ReactNode {
  return (
    <DialogButton button="Discard">
      <CommandForm
        title="Discard your changes?"
        description="The editor goes back to the policy that is in force."
        confirm="Discard"
        isDangerous
        send={() => Promise.resolve(onDiscard())}
      />
    </DialogButton>
  );
}

export function PolicyEditor({ current }: { current: Output<'getPolicy'> }): ReactNode {
  const { tenant } = useViewer();
  const [draft, setDraft] = useDraft();
  const [isReviewing, setIsReviewing] = useState(false);
  const { text, baseVersion } = draft ?? { text: policyToYaml(current.policy), baseVersion: current.version };
  const saving = useMutation({
    mutationFn: (policy: Policy) => bursar.putPolicy({ ...policy, tenant, base_version: baseVersion }),
    onSuccess: () => setDraft(null),
  });
  const { policy, flaws, locate } = readPolicyText(text);
  const refused = locate(fieldErrorsOf(saving.error));
  const isStale = baseVersion !== current.version && !saving.isPending;
  const isReady = policy !== undefined && !isStale && policyToYaml(policy) !== policyToYaml(current.policy);
  function edit(next: typeof draft): void {
    saving.reset();
    setIsReviewing(false);
    setDraft(next);
  }
  if (policy && isReviewing && !isStale) {
    return (
      <Panel title="Review your changes" hint="They apply from the next call. Comments are not saved.">
        <Difference from={current.policy} to={policy} />
        <div className="m-controls">
          <Button
            loading={saving.isPending}
            onClick={() => saving.mutate(policy, { onSettled: () => setIsReviewing(false) })}
          >
            Save as version {baseVersion + 1}
          </Button>
          <QuietButton autoFocus disabled={saving.isPending} onClick={() => setIsReviewing(false)}>
            Keep editing
          </QuietButton>
        </div>
      </Panel>
    );
  }
  return (
    <Panel title="This tenant’s policy" hint={`Version ${current.version} is in force.`}>
      {isStale && (
        <Conflict
          from={baseVersion}
          to={current.version}
          onAccept={() => edit({ text, baseVersion: current.version })}
        />
      )}
      <YamlInput text={text} flaws={[...flaws, ...refused]} onChange={(next) => edit({ text: next, baseVersion })} />
      {refused.length === 0 && <CommandError error={saving.error} />}
      <div className="m-controls">
        <Button disabled={!isReady} onClick={() => setIsReviewing(true)}>
          Review changes
        </Button>
        {draft && <Discard onDiscard={() => edit(null)} />}
        <output>
          <Muted>{saving.data ? `Saved as version ${saving.data.version}.` : draft && 'Not saved yet.'}</Muted>
        </output>
      </div>
    </Panel>
  );
}
