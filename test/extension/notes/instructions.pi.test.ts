// Tests that the condensed transcript keeps project instruction files.
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFixture } from "../../support/home.ts";
import { resumeSession } from "../../support/scenarios.ts";

test("a side call includes an old read of AGENTS.md, but not of other files", async () => {
	const populateSession = (session, home) => {
		session.addUserMessage("Port the importer.");
		const files = [
			["api/AGENTS.md", "Never run the dev server."],
			["api/old.ts", "OLD SOURCE"],
		];
		for (let index = 0; index < 20; index++) files.push([`src/${index}.ts`, "const value = 1;\n".repeat(500)]);
		for (const [path, text] of files) {
			writeFixture(join(home.project, path), text);
			session.addToolCall("read", { path }, text);
		}
		session.addAssistantMessage("Read.");
	};
	const { pi, model } = await resumeSession(populateSession, { config: { writerModel: "scripted/other" } });
	await pi.handOff();
	expect(model.requests[0].text).toContain("Never run the dev server.");
	expect(model.requests[0].text).not.toContain("OLD SOURCE");
});
