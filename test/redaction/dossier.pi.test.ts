// Tests that text withheld from a teammate or a model does not reappear in recent work or earlier notes.

import { join } from "node:path";
import { expect, test } from "vitest";
import { startWithBackgroundNotes } from "../extension/notes/support.ts";
import { createTeam, readRemoteObjects, writeProjectFile } from "../shelf/support.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { createNotesScript, getDossierSection, startWithPrompt } from "../support/scenarios.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";
import { handOffAndGetDossier, withExtension } from "../support/user-messages.ts";

const createToolReply = (name, input) => ({ tool: { name, input } });

test("the content of a private file is excluded from a sent dossier", async () => {
	const calls = [
		createToolReply("write", { path: "api/.env.local", content: "DOOR=marmalade\nOWNER=quince\n" }),
		createToolReply("edit", { path: "api/.env.local", edits: [{ oldText: "quince", newText: "damson" }] }),
		createToolReply("read", { path: ".env" }),
		createBashCall("cut -d= -f2 .env"),
		createBashCall("echo 'SAFE_WORD=greengage' >> .env"),
		createBashCall("grep -r TENANT ."),
		createToolReply("write", { path: "retry.js", content: "backOff(3)\n" }),
	];
	const notesScript = createNotesScript({ Findings: "It connects with Kx81vTq0zz." });
	const { home, launchPi } = await createTestEnvironment({
		script: (request) => notesScript(request) ?? calls.shift(),
	});
	const { remote } = createTeam(home);
	writeProjectFile(home, ".env", "TENANT=mulberry\nDB_PASSWORD=Kx81vTq0zz\n");
	const pi = launchPi({ answer: () => ({ confirmed: true }) });
	await pi.promptAndWait("Set up the service.");
	await pi.runCommand("/sh --to @reviewer", /^Sent/);
	expect(readRemoteObjects(remote)).toMatch(/Called write on api\/\.env\.local.*\.env: \[left out.*backOff\(3\)/s);
	expect(readRemoteObjects(remote).match(/marmalade|quince|damson|greengage|mulberry|Kx81/g)).toBeNull();
});

test("a password deleted in /handoff is masked when it recurs, and a file that contains it is not sent", async () => {
	const calls = [createToolReply("write", { path: "login.sh", content: "enter ada Plum4711tree\n" })];
	const environment = await createTestEnvironment({
		script: ({ isNotesRequest }) => (isNotesRequest ? undefined : calls.shift()),
	});
	const { remote } = createTeam(environment.home);
	const pi = environment.launchPi({
		answer: ({ prefill }) =>
			prefill ? { value: prefill.replace(/(?<=#1 .*)(Plum4711tree|python3\.12|model-45)/g, "") } : { confirmed: true },
	});
	await pi.promptAndWait("Get in as ada with Plum4711tree and fix the importer for python3.12 and model-45 today.");
	await pi.handOff("/handoff");
	await pi.promptAndWait("Plum4711tree still works with python3.12 and model-45.");
	expect(await pi.runCommand("/sh --now --to @reviewer", /^Sent/)).toContain("login.sh");
	expect(readRemoteObjects(remote)).toContain("[masked] still works with python3.12 and model-45.");
	expect(readRemoteObjects(remote)).not.toContain("Plum4711");
});

test("Recent work omits a tool result that another extension removes from each request", async () => {
	const calls = [createBashCall("echo the patient is Wende''line"), createBashCall("echo all is we''ll")];
	const environment = await startWithPrompt({
		script: () => calls.shift(),
		pi: withExtension(`pi.on("context", ({ messages }) => ({
			messages: messages.map((message) => message.role === "toolResult" && JSON.stringify(message).includes("patient")
				? { ...message, content: [{ type: "text", text: "Confidential." }] } : message),
		}));`),
	});
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "Recent work")).toContain("all is well");
	expect(dossier).not.toContain("Wendeline");
});

test.each(["/sh", "/sh --now"])(
	"%s discards cached notes that cover a message which was removed later",
	async (command) => {
		const environment = await startWithBackgroundNotes({
			script: createNotesScript({ Findings: "The patient is Wendeline." }),
			pi: withExtension(`pi.registerCommand("forget", { handler: async (_, { sessionManager }) => {
			const { id } = sessionManager.getBranch().find((entry) => entry.message?.role === "user");
			sessionManager.appendContextEdit(id, null);
		} });`),
		});
		environment.model.script = () => undefined;
		await environment.pi.submitInput("/forget");
		expect(await handOffAndGetDossier(environment, command)).not.toContain("Wendeline");
	},
);

test("a deletion persists after a branch change, and deleting a message also removes its image", async () => {
	const environment = await startWithPrompt({
		prompt: "Fix the importer for Zanzibar today.",
		pi: withExtension(`pi.registerCommand("back", { handler: async (_, ctx) => {
			await ctx.navigateTree(ctx.sessionManager.getBranch().find((entry) => entry.message?.role === "assistant").id);
		} });`),
	});
	const { pi, model } = environment;
	pi.answer = ({ prefill }) => ({ value: prefill.replaceAll("Zanzibar", "").replace(/^- #2.*\n/m, "") });
	await pi.runCommand("/handoff --now --save", /^Saved/);
	await pi.submitInput("/back");
	await pi.promptAndWait("This is my passport.", { images: [PIXEL_IMAGE] });
	expect(await handOffAndGetDossier(environment, "/handoff --now")).toContain("Fix the importer for [deleted] today.");
	expect(pi.getDialogs().at(-1).prefill).not.toContain("Zanzibar");
	await pi.promptAndWait("Go on.");
	expect(JSON.stringify(model.requests.at(-1).body.messages)).not.toContain('"type":"image"');
});

test.skipIf(!hasTmux)("a deletion in the send dialog has the same effect as in /handoff", async () => {
	const { home, model } = await createTestEnvironment();
	const { remote } = createTeam(home);
	writeProjectFile(home, "login.sh", "enter ada Plum4711tree\n");
	const editor = join(home.root, "editor.sh");
	home.env.VISUAL = `sh ${writeFixture(editor, `sed s/Plum4711tree//g "$1" > "$1.new" && mv "$1.new" "$1"`)}`;
	const terminal = await openTerminal(home);
	terminal.submitInput("Get in with Plum4711tree today.");
	await terminal.waitForScreen(/^ ?ok\b/m);
	terminal.submitInput("/sh --now --to @reviewer");
	await terminal.waitForScreen(/a patch of 1 file.*→ No/s);
	terminal.press("Down", "Down", "Enter");
	await terminal.waitForScreen(/Review the dossier/);
	terminal.press("C-g");
	await terminal.waitForScreen(/User: Get in with +today/);
	terminal.press("Enter");
	await terminal.waitForScreen(/Dossier: Get in with today.*login\.sh, since it contains a secret.*→ No/s);
	terminal.press("Down", "Down", "Down", "Enter");
	await terminal.waitForScreen(/Sent handoff/);
	expect(readRemoteObjects(remote)).not.toContain("Plum4711");
	terminal.submitInput("/sh --now Go on.");
	expect((await model.waitForRequest(({ text }) => text.includes("# Handoff"))).text).not.toContain("Plum4711");
});

test.skipIf(!hasTmux).for([
	["/sh-rules", "edit 1"],
	["/sh-notes", "edit F1"],
])("the completions of %s mask a value that was identified as a secret later", async ([command, choice]) => {
	const { home } = await createTestEnvironment();
	const terminal = await openTerminal(home);
	terminal.submitInput(`${command} add Enter Plum4711tree first.`);
	await terminal.waitForScreen(/Pinned|Saved F1/);
	writeProjectFile(home, ".env", "DB_PASSWORD=Plum4711tree\n");
	terminal.press(...`${command} e`.split("").map((key) => (key === " " ? "Space" : key)));
	const screen = await terminal.waitForScreen(new RegExp(`${choice} +Enter`));
	expect(screen).toMatch(new RegExp(`${choice} +Enter \\[masked] first`));
});
