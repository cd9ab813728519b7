// Measures which planted facts are retained after /compact and after /sh, and the real time and cost of each.
import {
	confirmSpending,
	formatDollars,
	printComparison,
	requestReply,
	switchContext,
	warmCache,
} from "../support/real-pi.ts";
import { measureMs } from "../support/timing.ts";
import { isFactRetained, PLANTED_FACTS, RECALL_PROMPT } from "./fact-fixtures.ts";

async function evaluateCommand({ pi, getTotalCost }, command) {
	await warmCache(pi);
	const costBefore = getTotalCost();
	const milliseconds = await measureMs(() => switchContext(pi, command));
	const [costAfterSwitch, startIndex] = [getTotalCost(), pi.events.length];
	const reply = await requestReply(pi, RECALL_PROMPT);
	return {
		...Object.fromEntries(
			PLANTED_FACTS.map(({ name }, index) => [name, isFactRetained(reply, index) ? "kept" : "LOST"]),
		),
		"tool calls to answer": pi.events.slice(startIndex).filter(({ type }) => type === "tool_execution_end").length,
		"seconds to switch": Number((milliseconds / 1000).toFixed(1)),
		"cost to switch": formatDollars(costAfterSwitch - costBefore),
		"cost to answer": formatDollars(getTotalCost() - costAfterSwitch),
	};
}

export async function comparePlantedFacts(session, options, openCopy) {
	const [baselineCopy, extensionCopy] = [
		await openCopy(session, { loadExtension: false }),
		await openCopy(session, { loadExtension: true }),
	];
	await confirmSpending(baselineCopy, options.yes);
	const compactResult = await evaluateCommand(baselineCopy, "/compact");
	const handoffResult = await evaluateCommand(extensionCopy, `/sh --template ${options.template[0]}`);
	printComparison(compactResult, handoffResult);
	console.log("One run on one session. Pi computes the costs from the provider's token counts.");
}
