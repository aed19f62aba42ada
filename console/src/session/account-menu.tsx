import { DropdownMenu } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { Identity } from '../api/client.ts';
import { SafeText } from '../ui/safe-text.tsx';

interface AccountMenuProps {
  identity: Identity;
  onSwitch: (tenant: string) => void;
  onSignOut: () => void;
}

export function AccountMenu({ identity, onSwitch, onSignOut }: AccountMenuProps): ReactNode {
  const { tenant, tenants, verified_email, roles } = identity;
  return (
    <DropdownMenu.Root>
      <DropdownMenu.Trigger>
        <button type="button" className="account-button">
          <span>
            <strong>{tenant}</strong> / <SafeText>{identity.member ?? identity.kind}</SafeText>
          </span>
          <DropdownMenu.TriggerIcon />
        </button>
      </DropdownMenu.Trigger>
      <DropdownMenu.Content variant="soft" color="gray" className="account-menu">
        <DropdownMenu.Label className="account-about">
          {verified_email && <strong>{verified_email}</strong>}
          Roles: {roles.join(', ') || 'none'}
        </DropdownMenu.Label>
        <DropdownMenu.Separator />
        {tenants.length > 1 && (
          <>
            <DropdownMenu.Label>Switch tenant</DropdownMenu.Label>
            <DropdownMenu.RadioGroup value={tenant} onValueChange={(chosen) => chosen !== tenant && onSwitch(chosen)}>
              {tenants.map((name) => (
                <DropdownMenu.RadioItem key={name} value={name}>
                  {name}
                </DropdownMenu.RadioItem>
              ))}
            </DropdownMenu.RadioGroup>
            <DropdownMenu.Separator />
          </>
        )}
        <DropdownMenu.Item onSelect={onSignOut}>Sign out</DropdownMenu.Item>
      </DropdownMenu.Content>
    </DropdownMenu.Root>
  );
}
