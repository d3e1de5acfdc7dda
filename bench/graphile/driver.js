// Runs graphile-worker for the benchmark. It takes an order a line on standard input, and reports as child.go expects.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const tuning = JSON.parse(process.argv[2]);
const report = (message) => process.stdout.write(JSON.stringify(message) + "\n");

function options(maxPoolSize) {
  const worker = {
    connectionString: process.env.DATABASE_URL,
    logger: new Logger(() => (level, message) => level === "error" && console.error(message)),
    maxPoolSize,
    concurrentJobs: tuning.slots || 1,
  };
  if (tuning.pollMillis) worker.pollInterval = tuning.pollMillis;
  if (tuning.localQueue) {
    worker.localQueue = { size: Math.max(tuning.localQueue, worker.concurrentJobs) };
    worker.completeJobBatchDelay = worker.failJobBatchDelay = 0;
  }
  if (tuning.refetchMillis) {
    worker.localQueue.refetchDelay = { durationMs: tuning.refetchMillis, threshold: tuning.localQueue - 1 };
  }
  return { preset: { worker }, noHandleSignals: true };
}

let unreported = 0;
let onStart = () => {};

function noop({ n }) {
  onStart(n);
  if (unreported++ > 0) return;
  setTimeout(() => {
    report({ handled: unreported });
    unreported = 0;
  }, 5);
}

// Shares the numbers below count out among some callers.
async function share(count, callers, call) {
  let next = 0;
  const caller = async () => {
    while (next < count) await call(next++);
  };
  await Promise.all(Array.from({ length: callers }, caller));
}

const producer = await makeWorkerUtils(options(32));
await producer.migrate();

// addJobs reads every new row back. Its SQL function, which is public too, need not.
function addWithoutReply(specs) {
  const rows = specs.map(({ identifier, payload, queueName }) => ({ identifier, payload, queue_name: queueName }));
  const statement = `select count(*) from graphile_worker.add_jobs(
    array(select json_populate_recordset(null::graphile_worker.job_spec, $1::json)))`;
  return producer.withPgClient((client) => client.query(statement, [JSON.stringify(rows)]));
}

const orders = {
  async bulk({ jobs, keys, chunk, callers }) {
    const spec = (n) => ({ identifier: "noop", payload: { n }, queueName: keys ? `record:${n % keys}` : undefined });
    await share(Math.ceil(jobs / chunk), callers, (i) => {
      const specs = Array.from({ length: Math.min(chunk, jobs - i * chunk) }, (_, n) => spec(i * chunk + n));
      return tuning.addJobs ? producer.addJobs(specs) : addWithoutReply(specs);
    });
  },

  async singly({ jobs, callers }) {
    await share(jobs, callers, (n) => producer.addJob("noop", { n }));
  },

  async paced({ jobs, perSecond }) {
    const sent = [];
    const waits = [];
    const calls = [];
    const allStarted = Promise.withResolvers();
    let started = 0;
    onStart = (n) => {
      waits[n] = performance.now() - sent[n];
      if (++started === jobs) allStarted.resolve();
    };
    const began = performance.now();
    for (let n = 0; n < jobs; n++) {
      await sleep(Math.max(0, began + (n * 1000) / perSecond - performance.now()));
      sent[n] = performance.now();
      calls.push(producer.addJob("noop", { n }));
    }
    await Promise.all([...calls, allStarted.promise]);
    return { waits };
  },

  async work() {
    // Its documentation asks for two connections more than slots. With batching, only a few are ever opened.
    const pool = tuning.pool || Math.max(10, tuning.slots + 2);
    const runner = await run({ ...options(pool), taskList: { noop }, parsedCronItems: [] });
    runner.promise.catch((error) => {
      console.error(error);
      process.exit(1);
    });
  },
};

report({ done: true });
for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  report({ ...(await orders[order.do](order)), done: true });
}
process.exit();
