// Entry point of `npm run bench`, which compares /compact and /sh in the real Pi. See docs/benchmarks.md.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { parseArgs } from "node:util";
import { parseSession } from "../eval/session-copy.ts";
import { resolveFromCaller } from "../support/real-pi.ts";
import { generateSession } from "../support/sessions.ts";
import { ASSUMPTIONS, compareModelled, STATES } from "./modelled.ts";
import { compareReal } from "./real.ts";

/**
 * The file size of each generated shape, in characters. Each gives 160,000 to 185,000 tokens of context, close to the
 * point at which Pi compacts a 200,000-token window.
 */
const FILE_CHARACTERS = {
	coding: 1_080_000,
	"tool output": 740_000,
	"large reads": 720_000,
	prose: 800_000,
	pastes: 720_000,
	korean: 1_090_000,
};

function createChoiceValidator(choices, optionName) {
	return (name) => {
		if (name in choices) return name;
		throw new Error(`Expected --${optionName} to be one of ${Object.keys(choices).join(", ")}, got "${name}".`);
	};
}

try {
	const { values: options, positionals: files } = parseArgs({
		allowPositionals: true,
		options: {
			seed: { type: "string", default: "1" },
			shape: { type: "string", multiple: true },
			state: { type: "string", multiple: true },
			model: { type: "string" },
			template: { type: "string", default: "precise" },
			extension: { type: "string", multiple: true, default: [] },
			yes: { type: "boolean" },
		},
	});
	const shapes = options.shape ?? (options.model ? ["coding"] : Object.keys(FILE_CHARACTERS));
	const states = (options.state ?? (options.model ? ["warm"] : Object.keys(STATES))).map(
		createChoiceValidator(STATES, "state"),
	);
	const sessions = files.length
		? files.map((file) => [basename(file), readFileSync(resolveFromCaller(file), "utf8")])
		: shapes
				.map(createChoiceValidator(FILE_CHARACTERS, "shape"))
				.map((shape) => [
					`generated: ${shape}`,
					String(generateSession(Number(options.seed), { shape, characters: FILE_CHARACTERS[shape] })),
				]);

	if (!options.model) console.log(ASSUMPTIONS);
	for (const [name, text] of sessions) {
		const session = parseSession(text, name);
		if (!options.model) await compareModelled(name, text, states);
		else for (const state of states) await compareReal(name, session, state, options);
	}
} catch (error) {
	console.error(error.message);
	process.exitCode = 1;
}
