// Fills the context in a tool loop with default settings, and measures the compaction with and without this extension.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { estimateTokens } from "@earendil-works/pi-coding-agent";
import { writeFixture } from "../../test/support/home.ts";
import { createBashCall, createFillerText } from "../../test/support/model.ts";
import { parseCurrentBranch } from "../eval/session-copy.ts";
import { generateSession } from "../support/sessions.ts";

/** The context is this far below Pi's threshold when the tool loop starts. */
const LOOP_TOKENS = 20_000;
/** A real model needs at least this long to start a reply. The extension loads its code during such a wait. */
const REPLY_DELAY = { milliseconds: 600, requestNumber: 2 };
const PI_RESERVE_TOKENS = 16_384;

/** Returns the session's last tool steps, of at least `LOOP_TOKENS`. A step is one reply and its tool results. */
function extractLastSteps(sessionText) {
	const steps = [];
	for (const { message } of parseCurrentBranch(sessionText, "The session").entries) {
		if (message?.role === "assistant" && message.stopReason === "toolUse")
			steps.push({ outputTokens: estimateTokens(message), results: [] });
		if (message?.role === "toolResult") steps.at(-1)?.results.push(message.content.map(({ text }) => text).join(""));
	}
	let tokenCount = 0;
	const startIndex = steps.findLastIndex(({ outputTokens, results }) => {
		tokenCount += outputTokens + results.join("").length / 4;
		return tokenCount >= LOOP_TOKENS;
	});
	return steps.slice(Math.max(0, startIndex)).filter(({ results }) => results.length > 0);
}

/** Returns replies that repeat the session's last steps with the same sizes, or coding steps if it has none. */
function createStepReplies(sessionText, directory) {
	const ownSteps = extractLastSteps(sessionText);
	const steps = ownSteps.length > 0 ? ownSteps : extractLastSteps(String(generateSession(1, { characters: 200_000 })));
	return steps.map(({ outputTokens, results }, stepIndex) => {
		const tools = results.map(
			(text, index) => createBashCall(`cat ${writeFixture(join(directory, `${stepIndex}-${index}`), text)}`).tool,
		);
		return { text: createFillerText(Math.max(1, outputTokens - JSON.stringify(tools).length / 4)), tools };
	});
}

/**
 * Resolves to the same fields as the measurement of a command, and to `concurrentRequests`: the agent's requests
 * between the start of the notes and the compaction. `hostMs` is the delay of the steps at which either began, beyond
 * that of the median step.
 */
export async function measureAutomaticCompaction({ model, home, launchPi }, piOptions, sessionText) {
	// The first request measures the context, from which the window is derived.
	const firstPi = launchPi(piOptions);
	await firstPi.promptAndWait("Where are we?");
	await firstPi.quit();
	home.providers.scripted.models[0].contextWindow = model.requests[0].input + LOOP_TOKENS + PI_RESERVE_TOKENS;
	writeFixture(join(home.agentDir, "models.json"), { providers: home.providers });

	const stepReplies = createStepReplies(sessionText, join(home.root, "results"));
	const isAgentRequest = ({ tools, isNotesRequest }) => tools.length > 0 && !isNotesRequest;
	const isCompacted = (request) => isAgentRequest(request) && request.input < model.requests[0].input;
	const summaryScript = model.script;
	const agentRequests = [];
	model.script = async (request) => {
		if (!isAgentRequest(request)) return summaryScript(request);
		agentRequests.push(Object.assign(request, { receivedAt: performance.now() }));
		if (agentRequests.length === REPLY_DELAY.requestNumber) await sleep(REPLY_DELAY.milliseconds);
		return isCompacted(request) ? undefined : stepReplies[(agentRequests.length - 1) % stepReplies.length];
	};
	await launchPi(piOptions).promptAndWait("Go on.");

	const billedRequests = model.requests.filter((request) => !isAgentRequest(request));
	const nextRequest = agentRequests.at(-1);
	const stepMs = agentRequests.slice(1).map(({ receivedAt }, index) => receivedAt - agentRequests[index].receivedAt);
	const medianStepMs = stepMs.toSorted((left, right) => left - right)[(stepMs.length - 1) >> 1];
	const concurrentRequests = model.requests.slice(model.requests.indexOf(billedRequests[0]), -1).filter(isAgentRequest);
	const delayedSteps = new Set([stepMs.length - concurrentRequests.length - 1, stepMs.length - 1]);
	const hostMs = delayedSteps
		.values()
		.reduce((sum, index) => sum + Math.max(0, (stepMs[index] ?? 0) - medianStepMs), 0);
	return { hostMs, billedRequests, blockingRequests: billedRequests, concurrentRequests, nextRequest };
}
