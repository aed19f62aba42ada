import type { Sql } from '../api/definitions.ts';
import type { Database } from './database.ts';

interface Loan {
  sql: Promise<Sql>;
  users: number;
  giveBack: () => void;
}

function borrow(database: Database): Loan {
  const loan = { users: 0 } as Loan;
  const givenBack = new Promise<void>((resolve) => (loan.giveBack = resolve));
  loan.sql = new Promise((resolve, reject) => {
    const lend = (sql: Sql): Promise<void> => {
      resolve(sql);
      return givenBack;
    };
    database.connect(lend).catch(reject);
  });
  return loan;
}

/** Statements that overlap share a connection: they run in the order sent, and none waits for another's answer. */
export function pipelineOn(database: Database): Sql {
  let current: Loan | undefined;
  return async (statement, values) => {
    const loan = (current ??= borrow(database));
    loan.users += 1;
    try {
      const sql = await loan.sql;
      return await sql(statement, values);
    } catch (error) {
      // The connection itself may be what failed.
      if (current === loan) current = undefined;
      throw error;
    } finally {
      loan.users -= 1;
      if (loan.users === 0 && current === loan) current = undefined;
      if (loan.users === 0) loan.giveBack();
    }
  };
}
