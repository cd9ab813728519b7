import { expect, onTestFinished, test } from "vitest";
import { createTeam, saveDocument, writeProjectFile } from "../shelf/support.ts";
import { CLI_PATH, getCliError } from "../support/cli.ts";
import { hasTmux } from "../support/terminal.ts";
import { startTerminal } from "../support/tmux.ts";

const FILES = Array.from({ length: 14 }, (_, index) => `file-${index}.js`);

async function saveManyFiles() {
	const team = createTeam();
	for (const file of FILES) writeProjectFile(team.sender, file, `the line of ${file}\n`);
	return { ...team, id: await saveDocument(team.sender) };
}

function expectFullReview(output) {
	expect(output).toContain("Two of three callers are done.");
	for (const file of FILES) expect(output).toContain(`+the line of ${file}`);
}

test("send without a terminal or --yes prints the document and every line of code, and sends nothing", async () => {
	const { sender, remote, id } = await saveManyFiles();
	expectFullReview(await getCliError(sender, ["send", id, "@reviewer"]));
	expect(remote.listRefs()).toBe("");
});

test.skipIf(!hasTmux).each([80, 140])(
	"at %i columns, r prints all that would be sent and asks again",
	async (columns) => {
		const { sender, remote, id } = await saveManyFiles();
		const command = ["sh", "-c", '"$@"; read line', "sh", process.execPath, CLI_PATH, "send", id, "@reviewer"];
		const terminal = startTerminal(sender, { command, columns, rows: 200 });
		onTestFinished(terminal.close);
		await terminal.waitForScreen(/r to read/);
		terminal.press("r", "Enter");
		expectFullReview(await terminal.waitForScreen(/r to read.*r to read/s));
		expect(remote.listRefs()).toBe("");
		terminal.press("y", "Enter");
		await terminal.waitForScreen(/Sent handoff/);
	},
);
