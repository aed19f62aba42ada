// Characters that draw nothing, pass for a space or reorder text. Only the space and the line feed are spared.
const HIDDEN = /((?![ \n])[\p{Other}\p{Separator}\p{Default_Ignorable_Code_Point}\u2800\uFFFC])/u;

export interface TextPart {
  text: string;
  /** If so, `text` names the character, as in "U+200B". */
  isHidden: boolean;
}

const codePointName = (character: string): string =>
  `U+${(character.codePointAt(0) as number).toString(16).toUpperCase().padStart(4, '0')}`;

/** No hidden character survives this, so none can act on the text around it. */
export const revealHidden = (text: string): TextPart[] =>
  text
    .split(HIDDEN)
    .map((part, index) =>
      index % 2 === 1 ? { text: codePointName(part), isHidden: true } : { text: part, isHidden: false },
    )
    .filter((part) => part.text !== '');

const escapeCodeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** For plain text. It uses JSON's escapes, so JSON keeps its meaning. */
export const escapeHidden = (text: string): string =>
  text
    .split(HIDDEN)
    .map((part, index) => (index % 2 === 1 ? part.split('').map(escapeCodeUnit).join('') : part))
    .join('');

export const hasHidden = (value: unknown): boolean =>
  typeof value === 'object' && value !== null
    ? Object.entries(value).flat().some(hasHidden)
    : typeof value === 'string' && HIDDEN.test(value);

/** "original_payment" becomes "Original payment". */
export const humanize = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1).replaceAll('_', ' ');

export const listInWords = (items: string[]): string => new Intl.ListFormat('en-GB').format(items);
