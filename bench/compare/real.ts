// Compares /compact and /sh on a real model, with wall-clock times and the server's token counts.
import {
	confirmSpending,
	formatDollars,
	printComparison,
	switchContext,
	warmCache,
	withSessionCopies,
} from "../support/real-pi.ts";
import { measureMs } from "../support/timing.ts";

const USAGE_FIELDS_BY_LABEL = {
	"uncached input tokens": ["input", "cacheWrite"],
	"cached input tokens": ["cacheRead"],
	"output tokens": ["output"],
};

const toSeconds = (milliseconds) => Number((milliseconds / 1000).toFixed(1));

/** Runs `action` and returns its duration and token usage as table rows, each prefixed with `label`. */
async function measureStage(label, { readUsages }, action) {
	const sumUsage = (kinds) =>
		readUsages().reduce((sum, usage) => kinds.reduce((subtotal, kind) => subtotal + usage[kind], sum), 0);
	const countsBefore = Object.values(USAGE_FIELDS_BY_LABEL).map(sumUsage);
	const milliseconds = await measureMs(action);
	const counts = Object.entries(USAGE_FIELDS_BY_LABEL).map(([name, kinds], index) => [
		`${label}: ${name}`,
		sumUsage(kinds) - countsBefore[index],
	]);
	return {
		[`${label}: seconds`]: toSeconds(milliseconds),
		...Object.fromEntries(counts),
	};
}

async function measureCommand(copy, command, state) {
	const { pi, getTotalCost } = copy;
	if (state === "warm") await warmCache(pi);
	const contextTokens = (await pi.sendRpc({ type: "get_session_stats" })).data.contextUsage?.tokens;
	const [costBefore, start] = [getTotalCost(), performance.now()];
	let outcome = "done";
	// A small model can fail either command. The failure is reported as a result and does not end the run.
	const trySwitch = () =>
		switchContext(pi, command, { allowRecordOnly: true }).catch((error) => {
			outcome = error.message;
		});
	const rows = {
		"context tokens": contextTokens,
		...(await measureStage("switch", copy, trySwitch)),
		...(await measureStage("first reply", copy, () => pi.waitForIdle().then(() => warmCache(pi)))),
	};
	for (const notice of new Set([...pi.getNotices(), outcome])) console.log(`${command}: ${notice.split("\n")[0]}`);
	return {
		...rows,
		"total: seconds": toSeconds(performance.now() - start),
		"total: cost": formatDollars(getTotalCost() - costBefore),
	};
}

/** Prints the comparison. In the `state` "warm" a request fills the cache first; "cold" uses the session as it is. */
export function compareReal(name, session, state, options) {
	return withSessionCopies(options, async (openCopy) => {
		if (!["warm", "cold"].includes(state))
			throw new Error(`Expected --state to be warm or cold with --model, got "${state}".`);
		const [baselineCopy, extensionCopy] = [
			await openCopy(session, { loadExtension: false }),
			await openCopy(session, { loadExtension: true }),
		];
		await confirmSpending(baselineCopy, options.yes);
		const compactResult = await measureCommand(baselineCopy, "/compact", state);
		const handoffResult = await measureCommand(extensionCopy, `/sh --template ${options.template}`, state);
		console.log(`\n${name}, ${state}, on ${options.model}. One run; token counts are as reported by the server.`);
		printComparison(compactResult, handoffResult);
	});
}
