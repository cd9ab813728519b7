// Measures the recall and the speed of history search. See docs/benchmarks.md.
// Usage: node --expose-gc bench/history/run.ts [--seed N] [--sessions N] [--misses] [--paste] [SESSION.jsonl ...]
//        node bench/history/run.ts --lists

import { mkdtempDisposableSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { PI_HINTS } from "../../src/history/format.ts";
import { History } from "../../src/history/history.ts";
import { readPiSession } from "../../src/transcript/pi/files.ts";
import { createSeededRandom } from "../../test/support/random.ts";
import { SessionWriter } from "../../test/support/session.ts";
import { generateSession } from "../support/sessions.ts";
import { computeQuantile } from "../support/timing.ts";
import { sampleFacts } from "./facts.ts";
import { createChildSession, writeChain } from "./sessions.ts";

const FACTS_PER_KIND = 90;
const SESSION_BYTES = 2_000_000;
const ROUNDS = 5;
const COMMON_QUERIES = ["the", "error", "the test file", "is it in the", "import const return function", "to a of"];
/** The worst case: trigram signatures exclude the fewest chunks for a short word, so the most chunks are read. */
const ABSENT_QUERIES = ["qj", "xqz", "zqvj", "quokka", "쿼카"];

const { values: options, positionals } = parseArgs({
	allowPositionals: true,
	options: {
		seed: { type: "string", default: "1" },
		sessions: { type: "string", default: "20" },
		misses: { type: "boolean" },
		paste: { type: "boolean" },
		lists: { type: "boolean" },
	},
});

function parsePositiveInteger(name) {
	if (!/^[1-9]\d*$/.test(options[name]))
		throw new Error(`Expected --${name} to be a positive integer, got "${options[name]}".`);
	return Number(options[name]);
}

function measureSyncMs(action) {
	const start = performance.now();
	action();
	return performance.now() - start;
}

/** Links `sessions` into one chain, so that each adds distractors for the others, and prints the recall by kind. */
function measureRecall(directory, sessions, facts) {
	let parentSession = "";
	for (const [index, { header, entries }] of sessions.entries()) {
		const lines = [{ ...header, version: 3, parentSession }, ...entries].map((entry) => JSON.stringify(entry));
		parentSession = join(directory, `recall-${index}.jsonl`);
		writeFileSync(parentSession, lines.join("\n"));
	}
	const history = new History(PI_HINTS, directory);
	const results = facts.map((fact) => {
		const hits = [...history.search(createChildSession(parentSession), fact.query).matchAll(/^\d+\. id (\S+)/gm)];
		return { ...fact, rank: hits.findIndex(([, id]) => fact.ids.includes(id)) + 1 || Infinity };
	});
	for (const [kind, group] of [...Map.groupBy(results, ({ kind }) => kind), ["all", results]]) {
		const countWithinRank = (maxRank) => group.filter(({ rank }) => rank <= maxRank).length;
		const percent = ((100 * countWithinRank(5)) / group.length).toFixed(1);
		console.log(
			`${kind.padEnd(17)} top five ${countWithinRank(5)} of ${group.length} (${percent}%), first ${countWithinRank(1)}`,
		);
	}
	for (const { kind, query, text } of results.filter(({ rank }) => options.misses && rank > 5)) {
		console.log(`missed ${kind}: ${JSON.stringify(query)} for ${JSON.stringify(text.slice(0, 120))}`);
	}
}

function measureMemoryBytes() {
	globalThis.gc?.();
	globalThis.gc?.();
	const { heapUsed, arrayBuffers } = process.memoryUsage();
	return heapUsed + arrayBuffers;
}

function measureSpeed(files, queries) {
	const directory = dirname(files[0]);
	const session = createChildSession(files.at(-1));
	const parseFile = (file) =>
		readFileSync(file, "utf8")
			.trimEnd()
			.split("\n")
			.map((line) => JSON.parse(line));
	const bytesBefore = measureMemoryBytes();
	const history = new History(PI_HINTS, directory);
	const firstSearchMs = measureSyncMs(() => history.search(session, queries[0]));
	const retainedBytes = measureMemoryBytes() - bytesBefore;
	const parseMs = computeQuantile(
		Array.from({ length: ROUNDS }, () => measureSyncMs(() => files.forEach(parseFile))),
		0.5,
	);
	const formatMegabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;
	const formatRelativeTime = (timeMs) => `${timeMs.toFixed(1)} ms (${(timeMs / parseMs).toFixed(3)}×)`;
	console.log(
		`\n${files.length} sessions, ${formatMegabytes(files.reduce((sum, file) => sum + statSync(file).size, 0))}`,
	);
	console.log(`read and parse    ${formatRelativeTime(parseMs)}, median of ${ROUNDS}`);
	console.log(`first search      ${formatRelativeTime(firstSearchMs)}`);
	const repeatQueries = (queryList) => Array.from({ length: ROUNDS }, () => queryList).flat();
	const queriesByLabel = {
		"later searches": queries,
		"common words": repeatQueries(COMMON_QUERIES),
		"absent words": repeatQueries(ABSENT_QUERIES),
	};
	for (const [name, queryList] of Object.entries(queriesByLabel)) {
		const times = queryList.map((query) => measureSyncMs(() => history.search(session, query)));
		const [median, p95, worst] = [0.5, 0.95, 1].map((fraction) => formatRelativeTime(computeQuantile(times, fraction)));
		console.log(`${name.padEnd(17)} median ${median}, 95th percentile ${p95}, worst ${worst}`);
	}
	const pageTimes = Array.from({ length: ROUNDS + 1 }, () => measureSyncMs(() => history.read(session, "commands")));
	console.log(
		`read commands     first page ${formatRelativeTime(pageTimes[0])}, then ${formatRelativeTime(computeQuantile(pageTimes.slice(1), 0.5))}`,
	);
	console.log(
		`memory retained   ${globalThis.gc ? formatMegabytes(retainedBytes) : "unknown without node --expose-gc"}`,
	);
}

/** Times `read` on a pasted log with a different secret on each line, which is the worst case for masking. */
function measurePaste(directory, lineCount) {
	const createLogLine = (_, index) => `GET /items?page_token=Zx${(index * 2654435761).toString(36)}Qw9k7 200`;
	const pasted = new SessionWriter("/project").addUserMessage(
		Array.from({ length: lineCount }, createLogLine).join("\n"),
	);
	const file = join(directory, "paste.jsonl");
	writeFileSync(file, String(pasted));
	const history = new History(PI_HINTS, directory);
	const [firstPageMs, nextPageMs] = [1, 2].map((page) =>
		measureSyncMs(() => history.read(createChildSession(file), pasted.entries.at(-1).id, page)),
	);
	console.log(
		`read a paste of ${lineCount} lines: first page ${firstPageMs.toFixed(0)} ms, next ${nextPageMs.toFixed(1)} ms`,
	);
}

if (options.lists) {
	const { measureLists } = await import("./lists.ts");
	await measureLists();
	process.exit();
}
const [seed, sessionCount] = [parsePositiveInteger("seed"), parsePositiveInteger("sessions")];
const sessions =
	positionals.length > 0 ? positionals.map(readPiSession) : [1, 2].map((sessionSeed) => generateSession(sessionSeed));
const entries = sessions.flatMap((session) => session.entries);
const facts = sampleFacts(entries, FACTS_PER_KIND, createSeededRandom(seed));
if (facts.length === 0)
	throw new Error("The sessions contain no user request, agent conclusion, error line or edit to search for.");
using scratch = mkdtempDisposableSync(join(tmpdir(), "history-bench-"));
const directory = scratch.path;
console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}, seed ${seed}`);
// Speed is measured first, so that the first search runs before the JIT compiler has optimized it.
measureSpeed(
	writeChain(directory, sessions, sessionCount, SESSION_BYTES),
	facts.map(({ query }) => query),
);
if (options.paste) for (const lineCount of [40_000, 400_000]) measurePaste(directory, lineCount);
console.log(`\nRecall in ${positionals.length > 0 ? "the given" : "generated"} sessions`);
measureRecall(directory, sessions, facts);
