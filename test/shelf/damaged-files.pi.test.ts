import { expect, test } from "vitest";
import { runCliJson } from "../support/cli.ts";
import { startWithPrompt } from "../support/scenarios.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";
import { ID_PATTERN, truncateShelfFile } from "./support.ts";

test("/takeover delivers a dossier whose record is damaged, with a warning and without text deleted since", async () => {
	const { home, pi, model, launchPi } = await startWithPrompt({ prompt: "Build the export for Globex today." });
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --save Write the docs", /^Saved/));
	pi.answer = ({ prefill }) => ({ value: prefill.replaceAll("Globex", "") });
	await pi.runCommand("/sh --now --save --edit", /^Saved/);
	const path = truncateShelfFile(home, `records/${id}.json`);
	expect((await runCliJson(home, ["show", id])).document).toContain("Build the export for [deleted] today.");

	const takingPi = launchPi({ answer: () => ({ confirmed: true }) });
	expect(await takingPi.runCommand(`/takeover ${id}`, /cannot be read/)).toContain(path);
	await takingPi.waitForEvent(({ type }) => type === "agent_end", 0);
	const request = JSON.stringify(model.requests.at(-1));
	expect(request).toContain("Build the export for [deleted] today.");
	expect(request).not.toContain("Globex");
});

test.skipIf(!hasTmux).each([80, 140])(
	"the picker previews a dossier whose record is damaged, at %i columns",
	async (columns) => {
		const { home, pi } = await startWithPrompt({ prompt: "Build the export." });
		const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --save Write the docs", /^Saved/));
		truncateShelfFile(home, `records/${id}.json`);
		const terminal = await openTerminal(home, { columns });
		await terminal.waitForScreen(/A handoff waits/);
		terminal.submitInput("/takeover");
		await terminal.waitForScreen(/not\s+valid\s+JSON.*Take over which handoff.*Task: Write the docs/s);
	},
);
