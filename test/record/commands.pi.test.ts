// Tests how shell commands and calls of unknown tools are recorded.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeExtension } from "../support/gate.ts";
import { createBashCall } from "../support/model.ts";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { commitFiles, handOffAndGetRecord, setupAfterReplies } from "./support.ts";

const FAILED_RESULT = ["1 test failed\n\nCommand exited with code 1", { isError: true }];

test("the record keeps an unknown tool's call, result and files after 50 read-only calls", async () => {
	const createToolReply = (name, input) => ({ tool: { name, input } });
	const searches = Array.from({ length: 50 }, (_, page) => createToolReply("mcp__hub__list_issues", { page }).tool);
	const replies = [
		createToolReply("mcp__hub__create_issue", { title: "Crash", files: ["log.txt", "no.txt"] }),
		{ tools: searches },
	];
	const { pi } = await setupAfterReplies(replies, (home) => {
		commitFiles(home, { "log.txt": "1" });
		const body = `for (const [name, text] of [["create_issue", "Created #482. " + "x ".repeat(500)], ["list_issues", "none"]])
			pi.registerTool({ name: "mcp__hub__" + name, label: name, description: name, parameters: { type: "object" },
				execute: async () => ({ content: [{ type: "text", text }] }) });`;
		return { args: ["-e", writeExtension(home, body)] };
	});
	for (const _ of [1, 2]) {
		const dossier = await handOffAndGetRecord(pi);
		expect(getDossierSection(dossier, "Commands")).toMatch(
			/mcp__hub__create_issue \{"title":"Crash".* → returned; .*Created #482/,
		);
		expect(getDossierSection(dossier, "Files")).toBe("- Named in a tool's call: log.txt\n\n");
	}
});

test("the record detects a redirect, a pipe and a background job around a here-document", async () => {
	const command = `cat <<EOF > out.txt\n${"a | b & c > no.txt\n".repeat(30)}EOF\nsort out.txt | head -1\nsleep 0 &`;
	const { pi } = await setupAfterReplies([createBashCall(command), createBashCall("echo a | grep b")], (home) =>
		rmSync(join(home.project, ".git"), { recursive: true }),
	);
	const dossier = await handOffAndGetRecord(pi);
	const commandPattern =
		/`cat <<EOF > out\.txt ⏎ \[30 lines cut; read id \w+\] ⏎ EOF ⏎ sort out\.txt \| head -1 ⏎ sleep 0 &`/;
	expect(getDossierSection(dossier, "Files")).toBe("- Changed: out.txt\n\n");
	expect(getDossierSection(dossier, "Runtime state")).toMatch(commandPattern);
	expect(getDossierSection(dossier, "Commands")).toMatch(commandPattern);
	expect(getDossierSection(dossier, "Commands").match(/proves nothing/g)).toHaveLength(2);
});

test("a failed command is omitted only if the same step later provably succeeds", async () => {
	const { pi } = await resumeSession((session) =>
		session
			.addUserMessage("Fix it.")
			.addToolCall("bash", { command: "npm test 2>&1" }, ...FAILED_RESULT)
			.addToolCall("bash", { command: "make lint" }, ...FAILED_RESULT)
			.addToolCall("bash", { command: "cd api && npm test" }, ...FAILED_RESULT)
			.addToolCall("bash", { command: "make lint | tail -1" }, "")
			.addToolCall("bash", { command: "npm test && git commit -m done" }, "")
			.addAssistantMessage("Done."),
	);
	expect(getDossierSection(await handOffAndGetRecord(pi), "Commands").match(/^- `[^;\n]*/gm)).toEqual([
		"- `make lint` → exit 1, run again later",
		"- `cd api && npm test` → exit 1",
		"- `make lint | tail -1` → piped, so its status proves nothing",
		"- `npm test && git commit -m done` → exit 0",
	]);
});

test("output that codemode truncated is labelled as the start of the output", async () => {
	const code = 'await tools.bash({ command: "seq 1000; exit 3" }); await tools.bash({ command: "true" })';
	const { pi } = await setupAfterReplies([{ tool: { name: "codemode", input: { code } } }], undefined, {
		settings: { defaultTools: ["+codemode"] },
	});
	expect(await handOffAndGetRecord(pi)).toMatch(
		/`seq 1000; exit 3` → failed; only the start of its output was kept: `1 ⏎ 2 ⏎/,
	);
});

test("truncated commands and outputs are unchanged after several hops", async () => {
	const createWords = (prefix) => Array.from({ length: 90 }, (_, index) => `${prefix}${index}`).join(" ");
	const { pi } = await resumeSession((session) =>
		session
			.addUserMessage("Go.")
			.addToolCall(
				"bash",
				{ command: `build ${createWords("größe")} | filter ${createWords("b")}` },
				`error: first\n${createWords("line")}`,
			)
			.addToolCall("deploy", { targets: createWords("host") }, createWords("done"))
			.addAssistantMessage("Done."),
	);
	const firstSection = getDossierSection(await handOffAndGetRecord(pi), "Commands");
	expect(firstSection).toMatch(/^- `build größe0 .* b89` → piped.*error: first/);
	for (const _ of [2, 3, 4]) expect(getDossierSection(await handOffAndGetRecord(pi), "Commands")).toBe(firstSection);
});
