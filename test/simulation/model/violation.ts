export class Violation extends Error {
  constructor(broken, facts) {
    super(`Not kept: ${broken}. ${JSON.stringify(facts)}`);
    this.broken = broken;
  }
}

export function promise(isKept, name, facts) {
  if (!isKept) throw new Violation(name, facts);
}
