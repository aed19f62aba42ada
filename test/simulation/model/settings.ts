// What an administrator changes.
import { count, holdsOf, sum } from './money.ts';
import { promise } from './violation.ts';

const change = (event, apply, objections) => (tenant, input) => ({
  objections: objections?.(tenant, input) ?? {},
  onAccept(answer) {
    if (apply(tenant, input, answer) !== false) tenant.expect(typeof event === 'string' ? event : event(input));
  },
});

const freezing = (what) => (input) => `${what}.${input.frozen ? 'frozen' : 'unfrozen'}`;
const exists = (tenant, { name }) => ({ missing: !tenant.budgets.has(name) });
const isThawed = (tenant, { name }) => ({ 'wrong state': tenant.frozenBudgets.has(name) });
const keyOf = (tenant, id) => [...tenant.holders.values()].find((holder) => holder.id === id);

function putBudget(tenant, budget, answer) {
  tenant.budgets.set(budget.name, budget);
  const { settled, reserved } = sum(holdsOf(tenant, budget), budget.unit);
  const isKept = count(answer.settled) === settled && count(answer.reserved) === reserved;
  promise(isKept, 'a budget keeps its balance', { answer, settled, reserved });
}

function putMember(tenant, { member: name, roles }) {
  tenant.members.set(name, Object.assign(tenant.members.get(name) ?? { name }, { roles }));
  tenant.everMembers.add(name);
}

function revokeKey(tenant, { key_id }) {
  const key = keyOf(tenant, key_id);
  return !key.isRevoked && (key.isRevoked = true);
}

export const settingRules = {
  createTenant: (tenant) => ({
    objections: {},
    onAccept: () => ['tenant.created', 'policy.changed'].forEach((type) => tenant.expect(type)),
  }),
  putPolicy: change('policy.changed', (tenant, policy) => (tenant.policy = policy)),
  putBudget: change('budget.changed', putBudget, isThawed),
  deleteBudget: change(
    'budget.deleted',
    (tenant, { name }) => tenant.budgets.delete(name),
    (tenant, input) => ({ ...exists(tenant, input), ...isThawed(tenant, input) }),
  ),
  raiseBudget: change(
    'budget.raised',
    (tenant, { name, amount, seconds }) => {
      const { unit } = tenant.budgets.get(name);
      tenant.raises.set(name, { unit, amount: count(amount), until: tenant.now + seconds * 1000 });
    },
    (tenant, { name, amount }) => ({
      ...exists(tenant, { name }),
      malformed: (tenant.budgets.get(name)?.unit === 'usd') !== (typeof amount === 'string'),
    }),
  ),
  freezeBudget: change(
    freezing('budget'),
    (tenant, { name, frozen }) => void tenant.frozenBudgets[frozen ? 'add' : 'delete'](name),
    exists,
  ),
  freezeTenant: change(freezing('tenant'), (tenant, { frozen }) => void (tenant.frozen = frozen)),
  putMember: change('member.changed', putMember),
  removeMember: change(
    'member.removed',
    (tenant, { member }) => tenant.members.delete(member),
    (tenant, { member }) => ({ missing: !tenant.everMembers.has(member) }),
  ),
  createKey: change(
    'key.created',
    (tenant, { kind, member }, { id, token }) =>
      tenant.holders.set(token, { id, kind, member, person: tenant.members.get(member) }),
    (tenant, { member }) => ({ missing: member && !tenant.members.has(member) }),
  ),
  revokeKey: change('key.revoked', revokeKey, (tenant, { key_id }) => ({ missing: !keyOf(tenant, key_id) })),
};
