// Test helpers for the `search` and `read` actions of the `handoff` tool.
import { join } from "node:path";
import { writeFixture } from "./home.ts";
import { SessionWriter } from "./session.ts";

/** Makes the model call the tool once per input, in separate turns. Resolves to the result texts that it receives. */
export async function callHandoffTool({ model }, pi, ...inputs) {
	await pi.waitForIdle();
	const startIndex = model.requests.length;
	const replies = inputs.map((input) => ({ tool: { name: "handoff", input } }));
	model.script = () => replies.shift();
	await pi.promptAndWait("Look it up.");
	return model.requests.slice(startIndex + 1).map(({ latestText }) => latestText);
}

export const createSearchInput = (query) => ({ action: "search", query });
export const createReadInput = (id, page) => ({ action: "read", id, page });

/** Launches Pi on a session file built by `populateSession(sessionWriter)`. Takes the options of `startPi`. */
export function openStoredSession(environment, populateSession, options) {
	const session = new SessionWriter(environment.home.project);
	populateSession(session);
	return environment.launchPi({
		...options,
		args: ["--session", writeFixture(join(environment.home.root, "stored.jsonl"), String(session))],
	});
}
