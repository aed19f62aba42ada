import { Flex, Progress, Text } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { Run, Unit } from '../api/client.ts';
import type { Quantity } from '../../../src/api/values.ts';
import { fromQuantity } from '../../../src/api/amounts.ts';
import { formatQuantity } from '../../../src/format/money.ts';
import { Muted, Panel } from '../ui/layout.tsx';

const UNIT_LABELS: Record<Unit, string> = {
  usd: 'Cost',
  model_calls: 'Model calls',
  tool_calls: 'Tool calls',
  tokens: 'Tokens',
  credits: 'Credits',
  risk_points: 'Risk points',
};

interface MeterProps {
  label: string;
  used?: Quantity;
  reserved?: Quantity;
  limit?: Quantity | null;
}

function Meter({ label, used = 0, reserved = 0, limit = null }: MeterProps): ReactNode {
  const taken = fromQuantity(used) + fromQuantity(reserved);
  if (limit === null && taken === 0n) return null;
  const percent = limit !== null && (taken >= fromQuantity(limit) ? 100 : Number((taken * 100n) / fromQuantity(limit)));
  return (
    <Flex direction="column" gap="1">
      <Flex justify="between" gap="3">
        <span>{label}</span>
        <Text color="gray" align="right">
          {formatQuantity(used)}
          {fromQuantity(reserved) > 0n && ` + ${formatQuantity(reserved)} reserved`}
          {limit === null ? ', no limit' : ` of ${formatQuantity(limit)}`}
        </Text>
      </Flex>
      {percent !== false && <Progress aria-label={label} value={percent} color={percent === 100 ? 'red' : undefined} />}
    </Flex>
  );
}

export function RunLimits({ run }: { run: Run }): ReactNode {
  const { limits, reserved } = run;
  const settled = { ...run.settled, usd: run.settled_usd };
  return (
    <Panel title="Limits">
      {(Object.entries(UNIT_LABELS) as [Unit, string][]).map(([unit, label]) => (
        <Meter key={unit} label={label} used={settled[unit]} reserved={reserved[unit]} limit={limits[unit]} />
      ))}
      <Meter label="Active seconds" used={Math.ceil(run.active_seconds)} limit={limits.active_seconds} />
      <Muted>Retries for each operation: {limits.retries ?? 'no limit'}</Muted>
    </Panel>
  );
}
