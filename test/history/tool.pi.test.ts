import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { callHandoffTool, createReadInput, createSearchInput, openStoredSession } from "../support/history-tool.ts";
import { ROOT, writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { parseHits, readAllPages } from "./support.ts";

it("search finds Korean, German and command output after three handoffs, and skips a deleted session", async () => {
	const environment = await createTestEnvironment({
		script: ({ latestText }) =>
			latestText.includes("삭제하지") && !latestText.includes("Handoff")
				? createBashCall("echo E$((4700+11)) quota")
				: undefined,
	});
	const pi = environment.launchPi();
	await pi.promptAndWait("데이터베이스를 절대 삭제하지 마세요.");
	await pi.handOff("/sh");
	await pi.promptAndWait("Die Datenbankmigration darf die Größe nicht ändern.");
	const secondFile = (await pi.getState()).sessionFile;
	await pi.handOff("/sh --now");
	await pi.promptAndWait("One more thing.");
	await pi.handOff("/sh Port the quokka parser");

	const queries = ["데이터베이스 삭제", "Migration Größe", "E4711", "quokka"];
	const [korean, german, output, goal] = (
		await callHandoffTool(environment, pi, ...queries.map(createSearchInput))
	).map((text) => parseHits(text)[0]);
	expect(korean).toMatchObject({ speaker: "user", excerpt: "데이터베이스를 절대 삭제하지 마세요." });
	expect(korean.location).toMatch(/^\d{4}-\d\d-\d\d \d\d:\d\d UTC · session 1 of 4$/);
	expect(german).toMatchObject({ speaker: "user", location: expect.stringMatching(/session 2 of 4$/) });
	expect(output).toMatchObject({ speaker: "bash result", excerpt: "E4711 quota" });
	expect(goal).toMatchObject({ id: "goal-4", speaker: "user's goal" });

	rmSync(secondFile);
	const [searchResult, readResult, missingIdResult] = await callHandoffTool(
		environment,
		pi,
		createSearchInput("E4711"),
		createReadInput(output.id),
		createReadInput(german.id),
	);
	expect(searchResult).toContain(`Session 2 is left out, since it was deleted or moved: ${secondFile}`);
	expect(parseHits(searchResult)[0]).toEqual(output);
	expect(readResult).toContain("command: echo E$((4700+11)) quota\n\n[bash result]\nE4711 quota");
	expect(missingIdResult).toContain(`The history has no id "${german.id}"`);
	expect(pi.getErrors()).toEqual([]);
});

it.each([
	["Pi's default", undefined],
	["a handoff:GOAL", "handoff:finish the parser"],
])("search finds entries that %s compaction removed from the context", async (_, customInstructions) => {
	const environment = await createTestEnvironment({ settings: { compaction: { keepRecentTokens: 200 } } });
	const pi = openStoredSession(environment, (session) => {
		session
			.addUserMessage("Build the parser.")
			.addToolCall("read", { path: "notes.txt" }, "the quokka listens on port 4711")
			.addAssistantMessage("Read.");
		for (let turn = 0; turn < 10; turn++)
			session.addUserMessage(`Step ${turn}.`).addAssistantMessage("Done. ".repeat(100));
	});
	expect((await callHandoffTool(environment, pi, createSearchInput("quokka")))[0]).toContain("Nothing found");
	expect((await pi.sendRpc({ type: "compact", customInstructions })).success).toBe(true);
	expect(parseHits((await callHandoffTool(environment, pi, createSearchInput("quokka")))[0])).toMatchObject([
		{
			speaker: "read result",
			location: expect.stringMatching(/this session$/),
			excerpt: "the quokka listens on port 4711",
		},
	]);
});

it("a message abandoned with /tree just before a handoff is excluded from the user messages", async () => {
	const environment = await createTestEnvironment();
	const backExtension = writeFixture(
		join(environment.home.root, "back.ts"),
		`export default (pi) => pi.registerCommand("back", { async handler(_, ctx) {
			await ctx.navigateTree(ctx.sessionManager.getBranch().findLast((entry) => entry.message?.role === "user").id);
			ctx.ui.notify("Went back.");
		} });`,
	);
	const pi = environment.launchPi({ extensions: [ROOT, backExtension] });
	await pi.promptAndWait("Fix the parser.");
	await pi.promptAndWait("Drop the quokka table.");
	await pi.runCommand("/back", /Went back/);
	await pi.handOff("/sh --now");
	const [searchResult, userMessagesList] = await callHandoffTool(
		environment,
		pi,
		createSearchInput("quokka"),
		createReadInput("words"),
	);
	expect(parseHits(searchResult)).toMatchObject([{ speaker: "user", location: expect.stringContaining("abandoned") }]);
	expect(userMessagesList).toContain("Fix the parser.");
	expect(userMessagesList).not.toContain("quokka");
});

it("read returns the full text for every truncation marker in an over-budget dossier", async () => {
	const environment = await createTestEnvironment();
	const createLongText = (name, lineCount) =>
		Array.from({ length: lineCount }, (_, index) => `${name} line ${index}`).join("\n");
	const texts = [
		createLongText("paste", 2000),
		`cat <<END\n${createLongText("script", 200)}\nEND`,
		createLongText("reply", 900),
	];
	const expectedLists = { words: [], files: [], commands: [] };
	const pi = openStoredSession(environment, (session) => {
		session.addUserMessage(texts[0]).addAssistantMessage("I see.");
		for (let turn = 0; turn < 120; turn++) {
			expectedLists.words.push(`Request ${turn}: rework this module so that it handles its errors.`);
			expectedLists.files.push(`src/feature-${turn}/module.ts`);
			expectedLists.commands.push(`npm test -- feature-${turn}.test.ts`);
			session
				.addUserMessage(expectedLists.words[turn])
				.addToolCall("write", { path: expectedLists.files[turn], content: "" }, "Written.");
			session.addToolCall("bash", { command: expectedLists.commands[turn] }, "passed").addAssistantMessage("Done.");
		}
		session.addToolCall("bash", { command: texts[1] }, "ok").addAssistantMessage(texts[2]);
	});
	await pi.handOff("/sh --now --fast");
	const ids = new Set(Array.from((await pi.getDossier()).matchAll(/cut; read id (\S+?)\]/g), ([, id]) => id));
	const textsById = {};
	for (const id of ids)
		textsById[id] = await readAllPages(
			async (page) => (await callHandoffTool(environment, pi, createReadInput(id, page)))[0],
		);
	for (const [id, items] of Object.entries(expectedLists)) {
		expect(items.filter((item) => !textsById[id].includes(item))).toEqual([]);
	}
	const entryIds = [...ids].filter((id) => !(id in expectedLists));
	expect(new Set(entryIds.map((id) => texts.findIndex((text) => textsById[id].includes(text))))).toEqual(
		new Set([0, 1, 2]),
	);
});
