import { expect, test } from 'vitest';
import { useBursar } from '../helpers/bursar.ts';
import { cyclesClient } from '../helpers/cycles.ts';
import { suite } from '../helpers/databases.ts';
import { key, refusal } from '../helpers/tenants.ts';

const DOLLAR = 100_000_000;
const usd = (dollars) => ({ unit: 'USD_MICROCENTS', amount: dollars * DOLLAR });
const ACTION = { kind: 'llm.completion', name: 'model' };
const failure = (status, error) => ({ status, body: { error } });

suite('the Cycles protocol', () => {
  const bursar = useBursar();

  async function open(policy = {}) {
    const tenant = await bursar.tenant({ policy });
    const call = cyclesClient(bursar.url, tenant.tokens.service);
    const about = () => ({ ...key(), subject: { tenant: tenant.id, workspace: 'w', agent: 'a' }, action: ACTION });
    const reserve = (dollars, rest, headers) =>
      call('/reservations', { ...about(), estimate: usd(dollars), ...rest }, headers);
    return {
      tenant,
      call,
      reserve,
      hold: async (dollars, rest) => (await reserve(dollars, rest)).body.reservation_id,
      decide: (dollars, rest) => call('/decide', { ...about(), estimate: usd(dollars), ...rest }),
      record: (dollars, rest) => call('/events', { ...about(), actual: usd(dollars), ...rest }),
      commit: (id, dollars, rest) => call(`/reservations/${id}/commit`, { ...key(), actual: usd(dollars), ...rest }),
      release: (id, rest) => call(`/reservations/${id}/release`, { ...key(), ...rest }),
      extend: (id, extend_by_ms, rest) => call(`/reservations/${id}/extend`, { ...key(), extend_by_ms, ...rest }),
      list: async (query) =>
        (await call(`/reservations?${query}`)).body.reservations.map(({ reservation_id }) => reservation_id),
    };
  }

  test('a dollar spent here counts against the same daily budget', async () => {
    const { tenant, reserve, commit } = await open();
    const { body } = await reserve(6);
    const scopes = [
      `tenant:${tenant.id}`,
      `tenant:${tenant.id}/workspace:w`,
      `tenant:${tenant.id}/workspace:w/agent:a`,
    ];
    expect(body).toMatchObject({
      decision: 'ALLOW',
      reserved: usd(6),
      remaining_ttl_ms: 60_000,
      scope_path: scopes[2],
      affected_scopes: scopes,
    });
    const run = await tenant.startRun({ limits: { usd: null } });
    expect(await refusal(tenant.reserve(run, { usd: '5' }))).toMatchObject({ budget: 'daily', remaining: '4' });
    expect((await commit(body.reservation_id, 4)).body).toEqual({
      status: 'COMMITTED',
      charged: usd(4),
      released: usd(2),
    });
    await tenant.reserve(run, { usd: '5' });
    expect(await reserve(2)).toMatchObject({
      status: 409,
      body: { error: 'BUDGET_EXCEEDED', details: { budget: 'daily', remaining: '1' } },
    });
  });

  test('scopes and dimensions are labels, and a reservation is atomic across them', async () => {
    const { tenant, reserve } = await open();
    await tenant.putBudget('agents', { limit: '2', each: 'agent' });
    await tenant.putBudget('research', { limit: '1', match: { team: 'research' } });
    const statusFor = async (subject) => (await reserve(2, { subject })).status;
    const subjects = [{ agent: 'a' }, { agent: 'a' }, { agent: 'b', dimensions: { team: 'research' } }, { agent: 'b' }];
    const statuses = [];
    for (const subject of subjects) statuses.push(await statusFor(subject));
    expect([statuses, (await tenant.budget()).reserved]).toEqual([[200, 409, 409, 200], '4']);
  });

  test('a commit is recorded in full, and what passes the limit is debt', async () => {
    const { tenant, call, hold, commit, reserve, decide } = await open();
    expect((await commit(await hold(1), 12)).body).toEqual({ status: 'COMMITTED', charged: usd(12) });
    expect((await call(`/balances?tenant=${tenant.id}`)).body).toEqual({
      has_more: false,
      balances: [
        {
          scope: `tenant:${tenant.id}`,
          scope_path: `tenant:${tenant.id}`,
          allocated: usd(10),
          spent: usd(10),
          debt: usd(2),
          reserved: usd(0),
          remaining: usd(-2),
        },
      ],
    });
    expect(await reserve(0)).toMatchObject(failure(409, 'DEBT_OUTSTANDING'));
    expect((await decide(0)).body).toMatchObject({ decision: 'DENY', reason_code: 'DEBT_OUTSTANDING' });
    await tenant.putBudget('daily', { limit: '13' });
    expect((await reserve(1)).status).toBe(200);
  });

  test('REJECT refuses an overage and keeps the hold', async () => {
    const { tenant, hold, commit, record } = await open();
    const id = await hold(1, { overage_policy: 'REJECT' });
    expect(await commit(id, 2)).toMatchObject(failure(409, 'BUDGET_EXCEEDED'));
    expect(await record(10, { overage_policy: 'REJECT' })).toMatchObject(failure(409, 'BUDGET_EXCEEDED'));
    expect(await tenant.budget()).toMatchObject({ reserved: '1', settled: '0' });
    expect(await record(10)).toMatchObject({ status: 201, body: { status: 'APPLIED', charged: usd(10) } });
    expect([(await commit(id, 1)).status, (await tenant.budget()).settled]).toEqual([200, '11']);
  });

  test('a reservation is finalized once', async () => {
    const { hold, commit, release, extend } = await open();
    const [committed, released] = [await hold(1), await hold(2)];
    await commit(committed, 1);
    expect((await release(released, { reason: 'not needed' })).body).toEqual({ status: 'RELEASED', released: usd(2) });
    for (const id of [committed, released]) {
      for (const answer of [await commit(id, 1), await release(id), await extend(id, 1)]) {
        expect(answer).toMatchObject(failure(409, 'RESERVATION_FINALIZED'));
      }
    }
  });

  test('repeats get the first success, with the time left measured again; denials are not kept', async () => {
    const { tenant, reserve, commit, extend, record, decide } = await open();
    const same = key();
    const first = (await reserve(9, same)).body;
    const id = first.reservation_id;
    const extended = (await extend(id, 5000, same)).body;
    bursar.advance(10);
    expect((await reserve(9, same, { 'x-idempotency-key': same.idempotency_key })).body).toEqual({
      ...first,
      remaining_ttl_ms: 50_000,
    });
    expect((await extend(id, 5000, same)).body).toEqual({ ...extended, remaining_ttl_ms: 55_000 });
    expect(await reserve(8, same)).toMatchObject(failure(409, 'IDEMPOTENCY_MISMATCH'));
    expect(await reserve(9, same, { 'x-idempotency-key': 'other' })).toMatchObject(failure(400, 'INVALID_REQUEST'));

    const denied = key();
    expect([(await reserve(2, denied)).status, (await decide(2, same)).body.decision]).toEqual([409, 'DENY']);
    expect((await commit(id, 1, same)).body).toEqual((await commit(id, 1, same)).body);
    expect((await record(1, same)).body).toEqual((await record(1, same)).body);
    expect([(await reserve(2, denied)).status, (await decide(2, same)).body.decision]).toEqual([200, 'DENY']);
    expect([(await reserve(9, same)).body.remaining_ttl_ms, (await tenant.budget()).settled]).toEqual([0, '2']);
  });

  test('an expired hold stays reserved as unknown, and a late commit or release is accepted', async () => {
    const { tenant, call, hold, commit, release, extend, list } = await open();
    const lease = { ttl_ms: 1000, grace_period_ms: 2000 };
    const [first, second, kept] = [await hold(1, lease), await hold(2, lease), await hold(3, lease)];
    bursar.advance(1);
    expect((await extend(kept, 60_000)).body).toMatchObject({ status: 'ACTIVE', remaining_ttl_ms: 60_000 });
    bursar.advance(2);
    expect(await extend(first, 1000)).toMatchObject(failure(410, 'RESERVATION_EXPIRED'));
    expect((await call(`/reservations/${first}`)).body.status).toBe('ACTIVE');
    bursar.advance(1);
    expect(await call(`/reservations/${first}`)).toMatchObject(failure(410, 'RESERVATION_EXPIRED'));
    expect((await commit(first, 1)).status).toBe(200);
    await bursar.drain();
    expect([await list('status=EXPIRED'), await list('status=ACTIVE'), (await tenant.budget()).reserved]).toEqual([
      [second],
      [kept],
      '5',
    ]);
    expect((await tenant.service.getReservation({ reservation_id: second })).state).toBe('unknown');
    expect([(await release(second)).status, (await tenant.budget()).reserved]).toEqual([200, '3']);
  });

  test('with release_on_expiry it is freed, as the protocol says, and native holds are not', async () => {
    const { tenant, hold, commit, release, list } = await open({ release_on_expiry: true });
    const lease = { ttl_ms: 1000, grace_period_ms: 0 };
    const [touched, swept] = [await hold(1, lease), await hold(2, lease)];
    await tenant.reserve(await tenant.startRun(), { usd: '0.1', ttl_seconds: 1 });
    bursar.advance(2);
    expect(await commit(touched, 1)).toMatchObject(failure(410, 'RESERVATION_EXPIRED'));
    await bursar.drain();
    expect(await release(swept)).toMatchObject(failure(410, 'RESERVATION_EXPIRED'));
    expect([await list('status=EXPIRED'), (await tenant.budget()).reserved]).toEqual([[swept, touched], '0.1']);
  });

  test('decide and dry runs reserve nothing, and report caps and freezes', async () => {
    const caps = [{ budget: 'daily', above_percent: 50, max_output_tokens: 200, max_steps: 3, tools: [] }];
    const { tenant, record, decide, reserve, hold, commit } = await open({ caps });
    expect((await decide(10)).body.decision).toBe('ALLOW');
    const id = await hold(5);
    const capped = {
      decision: 'ALLOW_WITH_CAPS',
      caps: { max_tokens: 200, max_steps_remaining: 3, tool_allowlist: ['(none)'] },
    };
    expect([(await decide(1)).body, (await reserve(1)).body]).toMatchObject([capped, capped]);
    expect((await reserve(5, { dry_run: true })).body).toEqual({
      decision: 'DENY',
      reason_code: 'BUDGET_EXCEEDED',
      scope_path: expect.any(String),
      affected_scopes: expect.any(Array),
    });
    await bursar.admin.freezeTenant({ tenant: tenant.id, frozen: true, reason: 'Incident.' });
    expect([(await decide(1)).body.reason_code, (await reserve(1)).body.error, (await commit(id, 5)).status]).toEqual([
      'BUDGET_FROZEN',
      'BUDGET_FROZEN',
      200,
    ]);
    expect((await record(1, { overage_policy: 'REJECT' })).status).toBe(201);
    expect((await tenant.budget()).reserved).toBe('1');
  });

  test('a unit that no budget bounds is refused', async () => {
    const { tenant, reserve, decide, hold, commit } = await open();
    const estimate = { unit: 'TOKENS', amount: 5 };
    const mismatch = {
      status: 400,
      body: { error: 'UNIT_MISMATCH', details: { requested_unit: 'TOKENS', expected_units: ['USD_MICROCENTS'] } },
    };
    expect([
      await reserve(0, { estimate }),
      await decide(0, { estimate }),
      await commit(await hold(1), 0, { actual: estimate }),
    ]).toMatchObject([mismatch, mismatch, mismatch]);
    await tenant.putBudget('tokens', { unit: 'tokens', limit: 5 });
    expect([(await reserve(0, { estimate })).status, (await reserve(0, { estimate })).status]).toEqual([200, 409]);

    for (const name of ['daily', 'tokens']) await tenant.putBudget(name, { limit: '1', match: { app: 'other' } });
    expect([(await reserve(1)).body.error, (await decide(1)).body.reason_code]).toEqual([
      'NOT_FOUND',
      'BUDGET_NOT_FOUND',
    ]);
  });

  test('tenants never meet, and only service keys get in', async () => {
    const [a, b] = [await open(), await open()];
    const id = await a.hold(1);
    for (const answer of [
      await b.call(`/reservations/${id}`),
      await b.commit(id, 1),
      await b.release(id),
      await b.extend(id, 1),
    ]) {
      expect(answer).toMatchObject(failure(404, 'NOT_FOUND'));
    }
    const subject = { tenant: a.tenant.id };
    for (const answer of [
      await b.reserve(1, { subject }),
      await b.decide(1, { subject }),
      await b.record(1, { subject }),
      await b.call(`/balances?tenant=${a.tenant.id}`),
      await b.call(`/reservations?tenant=${a.tenant.id}`),
      await cyclesClient(bursar.url, a.tenant.tokens.owner)('/reservations'),
    ]) {
      expect(answer).toMatchObject(failure(403, 'FORBIDDEN'));
    }
    expect(await cyclesClient(bursar.url, 'cyc_live_x')('/reservations')).toMatchObject(failure(401, 'UNAUTHORIZED'));
    expect(await b.list('')).toEqual([]);
  });

  test('a reservation reads back whole, and its metadata stays out of lists and the log', async () => {
    const { tenant, call, hold, commit } = await open();
    const subject = { app: 'x', dimensions: { region: '' } };
    const id = await hold(2, { idempotency_key: 'k 1', subject, metadata: { email: 'private-1' } });
    await commit(id, 1, { metadata: { note: 'private-2' }, metrics: { tokens_input: 7, custom: { a: 'private-3' } } });
    const { metadata, committed_metadata, ...summary } = (await call(`/reservations/${id}`)).body;
    expect([metadata, committed_metadata]).toEqual([{ email: 'private-1' }, { note: 'private-2' }]);
    expect(summary).toMatchObject({
      status: 'COMMITTED',
      subject,
      action: ACTION,
      committed: usd(1),
      scope_path: 'app:x',
      finalized_at_ms: summary.created_at_ms,
    });
    expect((await call('/reservations?idempotency_key=k%201')).body.reservations).toEqual([summary]);
    expect((await call('/reservations?include=metadata,evidence')).body.reservations).toEqual([
      { ...summary, metadata },
    ]);
    const events = await tenant.events();
    expect([events.at(-1).data.metrics, JSON.stringify(events).includes('private-')]).toEqual([
      { tokens_input: 7 },
      false,
    ]);
  });

  test('lists filter, sort and page', async () => {
    const { call, hold, release, list } = await open();
    const ids = [];
    for (const hour of [10, 11, 12]) {
      bursar.setTime(`2027-03-02T${hour}:00:00Z`);
      ids.push(await hold(1, { subject: { agent: hour === 11 ? 'b' : 'a' }, ttl_ms: 86_400_000 }));
    }
    await release(ids[0]);
    expect(await list('agent=a&from=&unknown=1')).toEqual([ids[2], ids[0]]);
    expect(await list('from=2027-03-02T11:00:00Z&to=2027-03-02T13:00:00%2B01:00&sort_dir=asc')).toEqual([
      ids[1],
      ids[2],
    ]);
    expect([
      await list('finalized_to=2028-01-01T00:00:00Z'),
      await list('status=RELEASED'),
      await list('expires_to=2027-03-03T10:00:00Z'),
    ]).toEqual([[ids[0]], [ids[0]], [ids[0]]]);
    expect(await list('to=1969-01-01T00:00:00Z')).toEqual([]);
    const first = (await call('/reservations?limit=2')).body;
    expect([first.has_more, await list(`cursor=${first.next_cursor}`)]).toEqual([true, [ids[0]]]);
    expect((await call('/reservations?from=2027-01-02T00:00:00Z&to=2027-01-01T00:00:00Z')).status).toBe(400);
  });

  test('balances filter and page by scope, and stay exact past 2^53', async () => {
    const { tenant, call, hold } = await open();
    await tenant.putBudget('agents', { limit: '999999999.00000001', each: 'agent', match: { workspace: 'w' } });
    for (const agent of ['a', 'b']) await hold(1, { subject: { workspace: 'w', agent } });
    const paths = [];
    for (let cursor = ''; cursor !== undefined;) {
      const { body } = await call(`/balances?tenant=${tenant.id}&limit=1${cursor && `&cursor=${cursor}`}`);
      paths.push(...body.balances.map(({ scope_path }) => scope_path.replace(tenant.id, 't')));
      cursor = body.next_cursor;
    }
    expect(paths).toEqual(['tenant:t/workspace:w/agent:a', 'tenant:t/workspace:w/agent:b', 'tenant:t']);
    const unused = await call('/balances?workspace=w&agent=c');
    expect(unused.body.balances).toMatchObject([{ scope: 'agent:c', reserved: usd(0) }]);
    expect(unused.text).toContain('"amount":99999999900000001');
    expect([(await call('/balances?workspace=other')).body.balances, (await call('/balances')).status]).toEqual([
      [],
      400,
    ]);
  });

  test('trace ids follow the order of precedence, into errors and events', async () => {
    const { tenant, reserve } = await open();
    const [parent, flat] = ['a'.repeat(32), 'b'.repeat(32)];
    const traceOf = async (traceparent, named) =>
      (await reserve(0, {}, { traceparent, 'x-cycles-trace-id': named })).headers.get('x-cycles-trace-id');
    expect([await traceOf(`00-${parent}-00f067aa0ba902b7-01`, flat), await traceOf('broken', flat)]).toEqual([
      parent,
      flat,
    ]);
    expect(await traceOf('', '0'.repeat(32))).not.toBe('0'.repeat(32));
    const { body, headers } = await reserve(11, {}, { 'x-cycles-trace-id': flat });
    const trace = { trace_id: flat, request_id: headers.get('x-request-id') };
    expect([body, (await tenant.events()).at(-1).data]).toMatchObject([trace, trace]);
  });

  test.each([
    [{ subject: { dimensions: { a: 'b' } } }, 'subject'],
    [{ subject: { agent: 'a/b' } }, 'subject.agent'],
    [{ estimate: { unit: 'USD_MICROCENTS', amount: -1 } }, 'estimate.amount'],
    [{ estimate: { unit: 'USD_MICROCENTS', amount: 2 ** 60 } }, 'estimate.amount'],
    [{ estimate: { unit: 'EUR', amount: 1 } }, 'estimate.unit'],
    [{ ttl_ms: 999 }, 'ttl_ms'],
    [{ extra: 1 }, 'extra'],
  ])('%j is refused for its %s', async (change, field) => {
    const { reserve } = await open();
    expect(await reserve(1, change)).toMatchObject({
      status: 400,
      body: { error: 'INVALID_REQUEST', message: expect.stringContaining(`${field}: `) },
    });
  });

  test("broken JSON and unknown routes get the protocol's errors too", async () => {
    const { call } = await open();
    expect([await call('/reservations', '{'), await call('/nothing')]).toMatchObject([
      failure(400, 'INVALID_REQUEST'),
      failure(404, 'NOT_FOUND'),
    ]);
  });
});
