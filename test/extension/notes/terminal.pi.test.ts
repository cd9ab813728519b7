// Tests background notes in an interactive terminal.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate } from "../../support/gate.ts";
import { PI_PACKAGE_DIRECTORY, ROOT, writeFixture } from "../../support/home.ts";
import { createBashCall, getNotesRequests } from "../../support/model.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";

test.runIf(hasTmux)(
	"the footer shows the background notes request, and /sh reuses its notes and keeps plan mode on",
	async () => {
		const notesGate = createGate();
		const replies = [
			{ tool: { name: "todo", input: { action: "add", text: "first item" } } },
			createBashCall("seq 100000 106000"),
		];
		const { home, model } = await createTestEnvironment({
			contextWindow: 40_000,
			config: { ahead: true, auto: { percent: 8 } },
			script: ({ isNotesRequest }) => (isNotesRequest ? notesGate.waitUntilOpen() : replies.shift()),
		});
		const examples = ["plan-mode", "todo.ts"].map((name) => join(PI_PACKAGE_DIRECTORY, "examples/extensions", name));
		const terminal = await openTerminal(home, { extensions: [ROOT, ...examples], columns: 80, rows: 40 });
		terminal.submitInput("Build the parser.");
		await terminal.waitForScreen(/Writing handoff notes ahead/);
		notesGate.open();
		await expect.poll(terminal.captureScreen, { timeout: 30_000 }).not.toContain("notes ahead");
		terminal.submitInput("/plan");
		await terminal.waitForScreen(/⏸ plan/);
		terminal.submitInput("/sh");
		await terminal.waitForScreen(/Handed off[\s\S]*⏸ plan/);
		expect(getNotesRequests(model)).toHaveLength(1);

		const file = writeFixture(join(home.project, "precious.txt"), "");
		replies.push(createBashCall("rm precious.txt"));
		terminal.submitInput("Delete it.");
		await terminal.waitForScreen(/Plan mode: command blocked/);
		expect(existsSync(file)).toBe(true);
	},
);
