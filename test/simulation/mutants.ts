// Faults that the simulation must catch. Each is made in the text of src/core as it is loaded: see rules.ts.
const CLAIM = 'actions/claim.ts';
const TOOLS = 'actions/tools.ts';
const DECISION = 'actions/decision.ts';
const REPEATS = 'actions/repeats.ts';

const swap = (file, before, after) => [[file, before, after]];
const never = (file, condition) => swap(file, condition, 'false');
const always = (file, condition) => swap(file, condition, 'true');
const skip = (file, check) => swap(file, check, 'undefined');

/** For checks that other commands share: the claim alone goes on after this refusal, with `instead`. */
const despite = (code, call, instead) =>
  swap(CLAIM, call, `((found) => (found.problem?.code === '${code}' ? ${instead} : found))(${call})`);
const RUN = "draft.get('runs', action.run_id)";
const claimDespite = (code) => despite(code, `checkDispatch(draft, principal, ${RUN})`, RUN);
const admissionDespite = (code) =>
  despite(
    code,
    "admitTool(draft, run, tool, '0')",
    '{ scope: scopeOfRun(draft, run), amounts: tool.cost, observed: [] }',
  );

export const MUTANTS = {
  'admission: the test': always('admission.ts', 'usedOf(draft, allowance) + next <= allowance.limit'),
  'admission: an exact fit': swap('admission.ts', 'next <= allowance.limit', 'next < allowance.limit'),
  'admission: what is reserved': swap('admission.ts', ' + amountOf(balance?.reserved, unit)', ''),
  'admission: what is settled': swap('admission.ts', 'amountOf(balance?.settled, unit) + ', ''),
  "admission: ancestors' limits": swap(
    'admission.ts',
    'allowancesOfRun(member)',
    'member === run ? allowancesOfRun(run) : []',
  ),
  "admission: ancestors' labels": swap('admission.ts', 'labelSets.push(member.labels)', 'labelSets.push(run.labels)'),
  'admission: unknown money': swap('ledger.ts', " || state === 'unknown'", ''),
  'admission: the time zone': swap('budgets.ts', 'settingsOf(draft).time_zone', "'UTC'"),

  'claim: the state': never(CLAIM, '!isClaimable'),
  'claim: the claimant': never(CLAIM, "principal.kind !== 'system'"),
  'claim: a rival': never(CLAIM, '(input.after_attempt ?? action.attempt) !== action.attempt'),
  'claim: the run': claimDespite('run_ended'),
  "claim: the user's membership": claimDespite('not_a_member'),
  'claim: a tool that policy denies': [
    ...swap(
      CLAIM,
      'resolveTool(draft, run, action.tool,',
      'resolveTool(draft, { ...run, isClaim: true }, action.tool,',
    ),
    ...swap(TOOLS, "entry.decision === 'deny'", "entry.decision === 'deny' && !run.isClaim"),
  ],
  'claim: an honoured key': never(CLAIM, '!tool.idempotent'),
  'claim: expiry': never(CLAIM, 'draft.nowMs >= action.expires_at_ms'),
  "claim: the backend's stage": never(CLAIM, 'input.stage !== action.stage'),
  // The definition's hash covers the stage too, so either check alone is enough.
  "claim: policy's stage": [
    ...never(CLAIM, 'tool.stage !== action.stage'),
    ...swap(TOOLS, 'digest({ ...meaning,', 'digest({ ...meaning, stage: undefined,'),
  ],
  "claim: the tool's definition": never(CLAIM, 'tool.definitionHash !== action.definition_hash'),
  'claim: the hash': never(CLAIM, 'proposalHash(action, argumentsOf(draft, action)) !== action.hash'),
  'claim: eligibility': always(CLAIM, 'input.ineligible === undefined'),
  'claim: a new need for approval': always(CLAIM, '!tool.needsApproval'),
  "claim: an automatic rule's conditions": always(CLAIM, 'covers(rule, argumentsOf(draft, action))'),
  'claim: the number of approvers': never(CLAIM, 'action.decided_by.length < approvals_needed'),
  "claim: the approver's role": always(CLAIM, 'standingApprovals(draft, action, role) >= approvals_needed'),
  'claim: an approver who left and came back': swap(
    DECISION,
    'member?.generation === approval.member_generation',
    'member',
  ),
  'claim: a rejection': skip(CLAIM, 'checkNotRejected(draft, action)'),
  'claim: a late success': skip(CLAIM, 'checkNotOvertaken(draft, action)'),
  'claim: retries': skip(CLAIM, 'checkRetries(run, action.attempt)'),
  'claim: freezes': admissionDespite('frozen'),
  'claim: caps': admissionDespite('capped'),
  'claim: the budget': admissionDespite('budget_exceeded'),
  'repeated claim: the state': never(CLAIM, "action.state !== 'executing'"),
  'repeated claim: the attempt': never(CLAIM, 'action.attempt !== first.attempt'),
  'repeated claim: the run': always(CLAIM, 'isOpen(run)'),
  'repeated claim: freezes': skip(CLAIM, 'scopeOfRun(draft, run).frozen'),

  'decision: the role': never(DECISION, '!hasRole(principal, authority.role)'),
  'decision: the initiator': never(DECISION, 'member.id === action.initiator'),
  'decision: an editor': never(DECISION, 'action.editors.includes(member.id)'),
  'decision: the hash': never(DECISION, 'input.hash !== action.hash'),
  'business key: held while unknown': swap(REPEATS, "'submitted', 'unknown']", "'submitted']"),
  "outcome: an old attempt's": never('actions/outcome.ts', 'attempt !== action.attempt'),
  'repeat: the first answer': swap('decide.ts', 'if (!receipt) return rule', 'if (true) return rule'),
  'identity: a revoked key': swap('identity.ts', ' || credential.revoked', ''),
  'identity: another tenant': never('decide.ts', '((input as Common).tenant ?? draft.tenantId) !== draft.tenantId'),
  'events: a denial': never('decide.ts', 'isRefusal(result) && result.evidence'),
  'events: private arguments': swap('actions/new-action.ts', 'pick(call.arguments, tool.safeFields)', 'call.arguments'),
};
