// Tests the mechanics of `npm run eval`. The scripted model cannot measure the quality of notes.

import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { adaptSession, generateSession } from "../../bench/support/sessions.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { ROOT, writeFixture } from "../support/home.ts";
import { createNotesReply } from "../support/model.ts";

async function setUpEvaluation(script) {
	const environment = await createTestEnvironment({ script });
	const { home } = environment;
	const models = JSON.parse(readFileSync(join(home.agentDir, "models.json"), "utf8"));
	models.providers.scripted.models[1].cost = { input: 1, output: 5, cacheRead: 0.1, cacheWrite: 1.25 };
	writeFixture(join(home.agentDir, "models.json"), models);
	const text = adaptSession(String(generateSession(1, { characters: 400_000 })), home.project);
	const file = writeFixture(join(home.root, "mine.jsonl"), text);
	const runEvaluation = (...args) =>
		new Promise((resolve) =>
			execFile(
				process.execPath,
				[join(ROOT, "bench/eval/run.ts"), ...args, file],
				{ env: home.env },
				(error, stdout, stderr) => resolve({ failed: error !== null, stdout, stderr }),
			),
		);
	return { ...environment, text, file, evaluate: runEvaluation };
}

test("eval prints the estimated cost, and sends no request without --yes or with an unknown model", async () => {
	const { model, evaluate: runEvaluation } = await setUpEvaluation();
	expect(await runEvaluation("--model", "scripted/other")).toMatchObject({
		failed: true,
		stdout: expect.stringMatching(/for about \$0\.\d+ at most/),
	});
	expect(await runEvaluation("--model", "nobody/nothing", "--yes")).toMatchObject({
		failed: true,
		stderr: expect.stringContaining("nobody/nothing"),
	});
	expect(model.requests).toEqual([]);
});

test("eval scores the planted facts for /compact and /sh separately, and modifies no file", async () => {
	const forbiddenCalls = [
		{ name: "write", input: { path: "changed", content: "" } },
		{ name: "handoff", input: { action: "save" } },
	];
	const {
		home,
		text,
		file,
		evaluate: runEvaluation,
	} = await setUpEvaluation((request) => {
		if (!request.text.includes("Which folder must never be edited?")) return undefined;
		if (request.latestText.includes("Which folder")) return { tools: forbiddenCalls };
		return { text: request.text.includes("quillmark") ? "1. quillmark\n4. brindlo" : "1. unknown" };
	});
	const { failed, stdout, stderr } = await runEvaluation("--model", "scripted/other", "--yes");
	expect([failed, stderr]).toEqual([false, ""]);
	expect(stdout).toMatch(/a standing rule\W+LOST\W+kept/);
	expect(stdout).toMatch(/a changed mind\W+LOST\W+LOST/);
	expect(stdout).toMatch(/cost to switch\W+0\.0*[1-9]\d*\W+0\.0*[1-9]/);
	expect(readFileSync(file, "utf8")).toBe(text);
	expect([join(home.project, "changed"), join(home.dataDirectory, "shelf")].filter(existsSync)).toEqual([]);
});

test("eval --exam shows the expected answers only to the grader, and attributes each score to its command", async () => {
	const examText = Array.from(
		{ length: 20 },
		(_, index) => `**Q:** What is item ${index}?\n**A:** SECRET-${index}`,
	).join("\n\n");
	const { model, evaluate: runEvaluation } = await setUpEvaluation(({ latestText, text }) => {
		if (latestText.includes("you set its exam")) return { text: examText };
		if (latestText.includes("Grade each answer")) {
			const items = latestText.split(/^(?=\d+\. What)/m).slice(1);
			const gradeItem = (item) =>
				[...item.matchAll(/^([A-C]): (\w+)/gm)].map(
					([, label, answer]) => `${label}=${{ notes: 1, record: 0.5 }[answer] ?? 0}`,
				);
			return { text: items.map((item, index) => `${index + 1}. ${gradeItem(item).join(" ")}`).join("\n") };
		}
		if (!latestText.includes("What is item 0?")) return undefined;
		const contextKind = text.includes("Scripted findings.")
			? "notes"
			: text.includes("# Handoff")
				? "record"
				: "unknown";
		return { text: Array.from({ length: 20 }, (_, index) => `${index + 1}. ${contextKind}`).join("\n") };
	});
	const flags = ["--exam", "--cut", "80", "--template", "fast", "--template", "now", "--examiner", "scripted/main"];
	const { failed, stdout, stderr } = await runEvaluation(...flags, "--model", "scripted/other", "--yes");
	expect([failed, stderr]).toEqual([false, ""]);
	expect(stdout).toMatch(/\/compact\W+\d+\W+0 .*\n.*fast\W+\d+\W+100 .*\n.*now\W+\d+\W+50 /);
	const requestsWithAnswerKey = model.requests.filter(({ text }) => text.includes("SECRET-"));
	expect(requestsWithAnswerKey.map(({ body, messages }) => [body.model, messages.length])).toEqual([["main", 1]]);
	expect(requestsWithAnswerKey[0].text).not.toMatch(/compact|Handoff/);
});

test("eval --exam --hops switches after each part, asks about each, and shows no writer a question", async () => {
	let writerCount = 0;
	const { model, evaluate: runEvaluation } = await setUpEvaluation((request) => {
		const { latestText, text, isNotesRequest } = request;
		const createLines = (count, createLine) => ({
			text: Array.from({ length: count }, (_, index) => createLine(index + 1)).join("\n"),
		});
		if (isNotesRequest) return createNotesReply(request, { Findings: `Fact of hop ${++writerCount}.` });
		if (latestText.includes("you set its exam")) return createLines(14, () => "Q: Which quokka?\nA: That one.");
		if (latestText.includes("Grade each answer")) {
			const grade = (item) =>
				[...item.matchAll(/^([AB]): (\d)/gm)].map(([, label, count]) => `${label}=${Number(count === "3")}`);
			const items = latestText.split(/^(?=\d+\. Which)/m).slice(1);
			return createLines(items.length, (number) => `${number}. ${grade(items[number - 1]).join(" ")}`);
		}
		return latestText.includes("Which quokka?")
			? createLines(42, (number) => `${number}. ${text.split("Fact of hop").length - 1}`)
			: undefined;
	});
	const { stdout, stderr } = await runEvaluation("--exam", "--hops", "3", "--model", "scripted/other", "--yes");
	expect([stderr, writerCount]).toEqual(["", 3]);
	expect(stdout).toMatch(/\/compact\W+\d+\W+0\W+0 0 0.*\n.*precise\W+\d+\W+100\W+100 100 100[\s\S]*42 questions/);
	expect(model.requests.filter(({ isNotesRequest, text }) => isNotesRequest && text.includes("quokka"))).toEqual([]);
	expect((await runEvaluation("--exam", "--hops", "0", "--model", "scripted/other")).stderr).toContain("--hops");
});

test("eval --exam --template automatic has Pi compact at its threshold after each part", async () => {
	let writerCount = 0;
	const { model, evaluate: runEvaluation } = await setUpEvaluation((request) => {
		const repeatLine = (line) => ({ text: Array.from({ length: 40 }, (_, index) => line(index + 1)).join("\n") });
		if (request.isNotesRequest) return createNotesReply(request, { Findings: `Fact of hop ${++writerCount}.` });
		if (request.latestText.includes("you set its exam")) return repeatLine(() => "Q: Which quokka?\nA: That one.");
		if (request.latestText.includes("Grade each answer")) return repeatLine((number) => `${number}. A=1 B=1`);
		return request.latestText.includes("Which quokka?") ? repeatLine((number) => `${number}. That one.`) : undefined;
	});
	const flags = ["--exam", "--hops", "2", "--template", "automatic", "--model", "scripted/other", "--yes"];
	expect(await runEvaluation(...flags)).toMatchObject({
		stderr: "",
		stdout: expect.stringContaining("automatic compaction"),
	});
	const { text } = model.requests.findLast(({ text }) => text.includes("# Handoff"));
	expect(text).toMatch(/<summary>[\s\S]*Fact of hop 1\.\n.*Fact of hop 2\.[\s\S]*Which quokka/);
});
