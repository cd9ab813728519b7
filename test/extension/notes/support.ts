// Shared fixtures for the tests of background notes.
import { getNotesRequests } from "../../support/model.ts";
import { startWithPrompt } from "../../support/scenarios.ts";

/** About 24,000 tokens, which exceeds the threshold in `AHEAD_OPTIONS`. */
export const LONG_PROMPT = `Build the parser. You may delete the cache folder.\n\n${"Some background to read. ".repeat(3800)}`;

export const AHEAD_OPTIONS = {
	contextWindow: 100_000,
	config: { ahead: true, auto: { percent: 20 } },
	modelFields: { cost: { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 } },
	prompt: LONG_PROMPT,
};

/** Resolves when a background notes request has succeeded, failed or been aborted. */
export const waitForBackgroundNotes = (pi, startIndex) =>
	pi.waitForEvent(({ statusKey, statusText }) => statusKey === "handoff-ahead" && !statusText, startIndex);

/** Like `startWithPrompt`, but with `ahead` enabled. Resolves when the first background request has ended. */
export async function startWithBackgroundNotes(options) {
	const scenario = await startWithPrompt({ ...AHEAD_OPTIONS, ...options });
	await waitForBackgroundNotes(scenario.pi);
	return scenario;
}

/** Returns the route of each notes request that `model` has received. */
export const getNotesRoutes = (model) => getNotesRequests(model).map(({ tools }) => (tools.length ? "live" : "side"));
