import { useState } from 'react';
import { useViewer } from '../../session/identity.ts';

export interface Draft {
  text: string;
  /** The version that the text was begun from. */
  baseVersion: number;
}

/** Storage may be blocked or full. The draft then lasts only as long as the page. */
function withStorage<Result>(act: (storage: Storage) => Result): Result | undefined {
  try {
    return act(sessionStorage);
  } catch {
    return undefined;
  }
}

/** Unsaved text, which outlives a reload, a visit to another page and a lapsed session in this tab. */
export function useDraft(): [Draft | null, (draft: Draft | null) => void] {
  const { tenant, member } = useViewer();
  const key = `policy-draft/${tenant}/${member}`;
  const [draft, setDraft] = useState(
    () => withStorage((storage) => JSON.parse(storage.getItem(key) ?? 'null') as Draft | null) ?? null,
  );
  function keep(next: Draft | null): void {
    setDraft(next);
    withStorage((storage) => (next ? storage.setItem(key, JSON.stringify(next)) : storage.removeItem(key)));
  }
  return [draft, keep];
}
