// Shared test setups and model scripts.

import { join } from "node:path";
import { createTestEnvironment } from "./environment.ts";
import { createGate } from "./gate.ts";
import { writeFixture } from "./home.ts";
import { createBashCall, createNotesReply } from "./model.ts";
import { createReusingEnvironment } from "./reused-pi.ts";
import { SessionWriter } from "./session.ts";

/** Creates a model script that replies to notes requests with `answers`, which maps section titles to text. */
export const createNotesScript = (answers) => (request) =>
	request.isNotesRequest ? createNotesReply(request, answers) : undefined;

/** A test with its own flags or settings needs a new process: Pi reads the flags, and some settings, only at its start. */
function createScenarioEnvironment(piOptions, options) {
	return piOptions || options.settings ? createTestEnvironment(options) : createReusingEnvironment(options);
}

/** Resolves to a Pi in the session `file`, or in a new session. */
function openPi(environment, piOptions, file) {
	if (environment.openPi) return environment.openPi(file);
	const resolvedOptions = typeof piOptions === "function" ? piOptions(environment.home) : piOptions;
	return environment.launchPi({ ...resolvedOptions, ...(file && { args: ["--session", file] }) });
}

/**
 * Creates a test environment with a Pi that has answered `prompt`. The option `pi` holds the options of `startPi`, or a
 * function from the scratch home to them. Other options go to `createTestEnvironment`.
 */
export async function startWithPrompt({ pi: piOptions, prompt = "Build the parser.", ...options } = {}) {
	const environment = await createScenarioEnvironment(piOptions, options);
	const pi = await openPi(environment, piOptions);
	await pi.promptAndWait(prompt);
	return { ...environment, pi };
}

/**
 * Creates a test environment with a Pi that has resumed a session built by `populateSession(sessionWriter, home)`.
 * `sessionOptions` go to the `SessionWriter`, and `edit` transforms the file's text. Other options are as in
 * `startWithPrompt`.
 */
export async function resumeSession(
	populateSession,
	{ sessionOptions, pi: piOptions, edit = (text) => text, ...options } = {},
) {
	const environment = await createScenarioEnvironment(piOptions, options);
	const session = new SessionWriter(environment.home.project, sessionOptions);
	populateSession(session, environment.home);
	const file = writeFixture(join(environment.home.root, "old.jsonl"), edit(session.toString()));
	return { ...environment, file, pi: await openPi(environment, piOptions, file) };
}

/**
 * Submits `command` and resolves to a gate once the notes request has arrived. The model answers with `reply(request)`
 * after the gate is opened.
 */
export async function startGatedHandoff({ model, pi }, reply = () => undefined, command = "/sh") {
	const gate = createGate();
	const previousScript = model.script;
	model.script = (request) =>
		request.isNotesRequest ? gate.waitUntilOpen().then(() => reply(request)) : previousScript(request);
	await pi.submitInput(command);
	await gate.reached;
	return gate;
}

/**
 * Creates a model script that runs each of `commands` with `bash`, across sessions, and then replies "All done.". Notes
 * requests go to `notesScript`.
 */
export function createToolLoopScript(commands, notesScript = () => undefined) {
	const remainingCommands = [...commands];
	return (request) => {
		if (request.isNotesRequest) return notesScript(request);
		return remainingCommands.length > 0 ? createBashCall(remainingCommands.shift()) : { text: "All done." };
	};
}

/** Returns the text under the dossier's `### title` heading, or "" if there is no such heading. */
export function getDossierSection(dossier, title) {
	return dossier.split(new RegExp(`^### ${title}\\n`, "m"))[1]?.split(/^##+ /m)[0] ?? "";
}
