import { type ReactNode, useId, useRef } from 'react';
import { SafeText } from '../../ui/safe-text.tsx';
import type { Flaw } from '../../../../src/format/policy-text.ts';

interface YamlInputProps {
  text: string;
  flaws: Flaw[];
  onChange: (text: string) => void;
}

/** A plain text area. An unseen copy of its text lies behind it, to number, size and tint each line as it wraps. */
export function YamlInput({ text, flaws, onChange }: YamlInputProps): ReactNode {
  const area = useRef<HTMLTextAreaElement>(null);
  const copy = useRef<HTMLDivElement>(null);
  const flawsId = useId();
  const lines = text.split('\n');
  function goTo(line: number): void {
    const offset = lines.slice(0, line).join('\n').length;
    area.current?.setSelectionRange(offset, offset);
    area.current?.focus({ preventScroll: true });
    copy.current?.children[line - 1]?.scrollIntoView({ block: 'center' });
  }
  return (
    <>
      <div className="m-editor">
        <div>
          <div ref={copy} aria-hidden>
            {lines.map((line, index) => (
              <div key={index} data-flawed={flaws.some((flaw) => flaw.line === index + 1) || undefined}>
                <span>{line || ' '}</span>
              </div>
            ))}
          </div>
          <textarea
            ref={area}
            aria-label="Policy as YAML"
            aria-invalid={flaws.length > 0}
            aria-describedby={flawsId}
            placeholder="# Empty, so only the platform’s defaults apply."
            spellCheck={false}
            autoCapitalize="none"
            autoCorrect="off"
            value={text}
            onChange={(event) => onChange(event.target.value)}
          />
        </div>
      </div>
      <ul id={flawsId} className="m-flaws" aria-label="Errors" aria-live="polite">
        {flaws.map(({ line, message }, index) => (
          <li key={index}>
            <button type="button" onClick={() => goTo(line)}>
              Line {line}
            </button>{' '}
            <SafeText>{message}</SafeText>
          </li>
        ))}
      </ul>
    </>
  );
}
