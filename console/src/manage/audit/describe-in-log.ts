// A run's timeline takes the subject for granted and shows no settings. The audit log has to say both.
import type { Event, Json } from '../../api/client.ts';
import { type EventDescription, describeEvent } from '../../timeline/describe-event.ts';
import { actorInWords } from '../parts/actor.ts';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { formatAmount } from '../parts/quantity.ts';

const SUBJECTS = ['tool', 'agent', 'budget'];

const words = (value: Json | undefined): string => (typeof value === 'string' ? value : JSON.stringify(value ?? null));

const amountOf = (value: Json | undefined): string =>
  typeof value === 'string' ? formatAmount('usd', fromQuantity(value)) : words(value);

function changeOf({ type, data }: Event): string | undefined {
  const budget = `Budget ${words(data.budget)}`;
  switch (type) {
    case 'budget.changed':
      return `${budget} set to ${amountOf(data.limit)}${data.unit === 'usd' ? '' : ` ${words(data.unit).replace('_', ' ')}`}`;
    case 'budget.raised':
      return `${budget} raised (+${amountOf(data.amount)})`;
    case 'policy.changed':
      return `Policy saved as version ${words(data.policy_version)}`;
    case 'member.changed':
      return `Roles of ${words(data.member)} set to ${(data.roles as string[]).join(', ') || 'none'}`;
    case 'member.removed':
      return `Member ${words(data.member)} removed`;
    case 'key.created':
      return data.kind === 'link' ? `Sign-in link for ${words(data.member)} made` : `New ${words(data.kind)} key made`;
    default:
      return undefined;
  }
}

export function describeInLog(event: Event): EventDescription {
  const { type, actor, data } = event;
  const { title, details, tone } = describeEvent(event);
  const who = actorInWords(actor);
  if (type === 'member.signed_in') return { title: `${words(data.member ?? who)} signed in`, details };
  if (type === 'member.signed_out') return { title: `${who} signed out`, details };
  if (typeof data.name === 'string') details.unshift(data.name);
  const change = changeOf(event);
  if (change !== undefined) return { title: `${change} by ${who}`, details };

  const subjects = SUBJECTS.filter((field) => typeof data[field] === 'string');
  if (actor === 'admin' || actor.startsWith('owner:')) details.push(`by ${who}`);
  return {
    title: type === 'budget.threshold_crossed' ? `A budget reached ${words(data.percent)}% of its limit` : title,
    details: [...subjects.map((field) => `${field} ${words(data[field])}`), ...details],
    tone,
  };
}
