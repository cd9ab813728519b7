// Compares /compact and /sh on the scripted model. Tokens are counted; cost and time are modelled from the counts.
import { join } from "node:path";
import { startEnvironment } from "../../test/support/environment.ts";
import { PRICED_MODEL_FIELDS, ROOT, writeFixture } from "../../test/support/home.ts";
import { createBashCall, createFillerText, createFullNotesReply } from "../../test/support/model.ts";
import { switchContext } from "../support/real-pi.ts";
import { adaptSession } from "../support/sessions.ts";
import { measureMs } from "../support/timing.ts";
import { measureAutomaticCompaction } from "./automatic-compaction.ts";

/** The price of each kind of token, relative to an uncached input token. */
const RELATIVE_PRICES = { uncached: 1, cacheWrite: 1.25, cacheRead: 0.1, output: 5 };
const TOKENS_PER_SECOND = { uncached: 10_000, cacheWrite: 10_000, cacheRead: 200_000, output: 60 };
/** The length of the /compact summary: the median of 13 real summaries. */
const SUMMARY_TOKENS = 2444;

export const ASSUMPTIONS = `The model is scripted. Requests and tokens (characters / 4) are counted; cost and seconds are MODELLED:
- cost, in uncached input tokens: cache write ${RELATIVE_PRICES.cacheWrite}, cache read ${RELATIVE_PRICES.cacheRead}, output ${RELATIVE_PRICES.output}; it includes the first request afterwards
- tokens per second: ${TOKENS_PER_SECOND.uncached} read, ${TOKENS_PER_SECOND.cacheRead} from the cache, ${TOKENS_PER_SECOND.output} written; the measured time in Pi ("host ms") is added
- /compact writes ${SUMMARY_TOKENS} tokens, the median of 13 real summaries; the notes use their full word limit; no thinking tokens`;

/** The pseudo-command of the states in which the switch starts by itself. */
const AUTOMATIC_COMMAND = "no command";
/** The baseline of the state `full`, in place of /compact. */
const PI_ALONE = "Pi alone";
const waitForStoredNotes = (pi) => pi.waitForEvent(({ entry }) => entry?.customType === "handoff-notes");

/**
 * The session states in which the commands are measured. Without `idleMinutes`, the model has just replied. `prepare`
 * runs before the command, and `commands` defaults to /sh.
 */
export const STATES = {
	full: { baseline: PI_ALONE, commands: [AUTOMATIC_COMMAND], fillsContext: true },
	warm: { commands: ["/sh", "/sh --balanced", "/sh --fast", "/sh --now"] },
	paused: { idleMinutes: 10 },
	switched: { prepare: (pi) => pi.sendRpc({ type: "set_model", provider: "scripted", modelId: "other" }) },
	cold: { idleMinutes: 24 * 60 },
	ahead: {
		config: { ahead: true, auto: { percent: 3 } },
		prepare: (pi, withExtension) => withExtension && waitForStoredNotes(pi),
	},
	automatic: { config: { auto: { enabled: true, percent: 3 } }, commands: [AUTOMATIC_COMMAND] },
};

const sumTokens = (requests, kind) => requests.reduce((sum, request) => sum + request[kind], 0);
const sumWeightedTokens = (requests, applyWeight) =>
	Object.keys(RELATIVE_PRICES).reduce((sum, kind) => sum + applyWeight(sumTokens(requests, kind), kind), 0);
const calculateSeconds = (requests) => sumWeightedTokens(requests, (tokens, kind) => tokens / TOKENS_PER_SECOND[kind]);

/**
 * Runs `command`. Resolves to the time spent in Pi, the requests that are billed, the requests that the user waits for,
 * and the first request in the new context.
 */
async function measureCommand(pi, model, command, { idleMinutes, prepare }) {
	await (idleMinutes ? pi.getState() : pi.promptAndWait("Where are we?"));
	await prepare?.(pi, command !== "/compact");
	const startIndex = model.requests.length;
	const hostMs = await measureMs(() => switchContext(pi, command));
	// Background notes requests are billed, but do not block the user.
	const [billedRequests, blockingRequests] = [
		model.requests.slice(idleMinutes ? 0 : 1),
		model.requests.slice(startIndex),
	];
	await pi.waitForIdle();
	await pi.promptAndWait("Go on.");
	return {
		hostMs,
		billedRequests,
		blockingRequests,
		nextRequest: model.requests[startIndex + blockingRequests.length],
	};
}

/**
 * Like `measureCommand`, for an automatic handoff whose notes complete during the agent's third step. `hostMs` runs
 * from that step's reply to the new session's first request.
 */
async function measureAutomaticHandoff(pi, model) {
	const notesScript = model.script;
	const isFirstRequestOfNewSession = ({ messages, isNotesRequest }) =>
		!isNotesRequest && messages[0].text.includes("# Handoff");
	const thirdStep = Promise.withResolvers();
	let [stepCount, repliedAt, blockingStartIndex] = [0, 0, 0];
	model.script = async (request) => {
		if (request.isNotesRequest) await thirdStep.promise;
		if (request.isNotesRequest || isFirstRequestOfNewSession(request)) return notesScript(request);
		if (++stepCount > 2) {
			thirdStep.resolve();
			await waitForStoredNotes(pi);
		}
		[repliedAt, blockingStartIndex] = [performance.now(), model.requests.length];
		return createBashCall("true");
	};
	await pi.submitInput("Where are we?");
	const nextRequest = await model.waitForRequest(isFirstRequestOfNewSession);
	const filterNotesRequests = (requests) => requests.filter(({ isNotesRequest }) => isNotesRequest);
	const [billedRequests, blockingRequests] = [
		filterNotesRequests(model.requests),
		filterNotesRequests(model.requests.slice(blockingStartIndex)),
	];
	return { hostMs: performance.now() - repliedAt, billedRequests, blockingRequests, nextRequest };
}

async function measureScenario(sessionText, command, state) {
	const { idleMinutes, config } = state;
	const summaries = [{ text: createFillerText(SUMMARY_TOKENS) }];
	const script = (request) => {
		if (!request.isNotesRequest) return request.body.tools ? undefined : summaries.shift();
		return createFullNotesReply(request);
	};
	// The large context window prevents Pi's automatic compaction.
	await using environment = await startEnvironment({
		script,
		contextWindow: 1_000_000,
		modelFields: PRICED_MODEL_FIELDS,
		config,
	});
	const { model, home, launchPi } = environment;
	const endedAt = idleMinutes && Date.now() - idleMinutes * 60_000;
	const file = writeFixture(join(home.root, "session.jsonl"), adaptSession(sessionText, home.project, endedAt));
	const piOptions = { extensions: ["/compact", PI_ALONE].includes(command) ? [] : [ROOT], args: ["--session", file] };
	const measureSwitch = command === AUTOMATIC_COMMAND ? measureAutomaticHandoff : measureCommand;
	const {
		hostMs,
		billedRequests,
		blockingRequests,
		concurrentRequests = [],
		nextRequest,
	} = await (state.fillsContext
		? measureAutomaticCompaction(environment, piOptions, sessionText)
		: measureSwitch(launchPi(piOptions), model, command, state));
	return {
		context: idleMinutes ? undefined : model.requests[0].input,
		requests: billedRequests.length,
		uncached: sumTokens(billedRequests, "uncached") + sumTokens(billedRequests, "cacheWrite"),
		cached: sumTokens(billedRequests, "cacheRead"),
		output: sumTokens(billedRequests, "output"),
		"next input": nextRequest.input,
		cost: sumWeightedTokens([...billedRequests, nextRequest], (tokens, kind) => tokens * RELATIVE_PRICES[kind]),
		seconds: Math.max(0, calculateSeconds(blockingRequests) - calculateSeconds(concurrentRequests)) + hostMs / 1000,
		"host ms": hostMs,
	};
}

/** Prints one row for each command in each of `states`, with its ratios to /compact. */
export async function compareModelled(name, sessionText, states) {
	const rows = {};
	let contextTokens: number | undefined;
	for (const state of states) {
		let compactResult = null;
		for (const command of [STATES[state].baseline ?? "/compact", ...(STATES[state].commands ?? ["/sh"])]) {
			const { context, ...result } = await measureScenario(sessionText, command, STATES[state]);
			compactResult ??= result;
			contextTokens ??= context;
			const computeRatio = (field) => Number((compactResult[field] / result[field]).toFixed(2));
			const rounded = Object.fromEntries(Object.entries(result).map(([field, value]) => [field, Math.round(value)]));
			rows[`${command}, ${state}`] = {
				...rounded,
				"x cheaper": computeRatio("cost"),
				"x faster": computeRatio("seconds"),
			};
		}
	}
	console.log(`\n${name}${contextTokens ? `, ${contextTokens} tokens of context` : ""}`);
	console.table(rows);
}
