// Test helpers for the user messages and quotes in a dossier.
import { writeExtension } from "./gate.ts";
import { ROOT } from "./home.ts";
import { getDossierSection } from "./scenarios.ts";

/** Creates one typed `RecordedMessage` per text, with consecutive positions. */
export const createTypedMessages = (...texts) =>
	texts.map((text, index) => ({ id: `id${index}`, place: index + 1, kind: "typed", text }));

/** Runs the handoff `command`, waits until the agent is idle, and resolves to the dossier. */
export async function handOffAndGetDossier({ pi }, command = "/sh") {
	await pi.handOff(command);
	await pi.waitForIdle();
	return pi.getDossier();
}

/** Returns the verified quotes in the dossier section `title`, without their `>` prefixes. */
export function getSectionQuotes(dossier, title) {
	const quotes = getDossierSection(dossier, title).match(/(?:^>.*\n)+/gm) ?? [];
	return quotes.map((quote) => quote.replace(/^> ?/gm, "").trim());
}

/** Creates a `pi` option that loads a second extension with the source `body`, "after" or "before" this one. */
export const withExtension =
	(body, order = "after") =>
	(home) => {
		const extensions = [ROOT, writeExtension(home, body)];
		return { extensions: order === "after" ? extensions : extensions.reverse() };
	};

/** Makes the model call the `handoff` tool with all `inputs` in one batch. Resolves to the joined result texts. */
export async function runLookups({ pi, model }, ...inputs) {
	const replies = [{ tools: inputs.map((input) => ({ name: "handoff", input })) }];
	model.script = () => replies.shift();
	await pi.promptAndWait("Look it up.");
	return model.requests.at(-1).latestText;
}
