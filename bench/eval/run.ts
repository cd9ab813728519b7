// Entry point of `npm run eval`, which tests /compact and /sh on session copies with a real model.
// See docs/benchmarks.md.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { resolveFromCaller, withSessionCopies } from "../support/real-pi.ts";
import { runExam } from "./exam.ts";
import { plantFacts } from "./fact-fixtures.ts";
import { comparePlantedFacts } from "./planted-facts.ts";
import { parseCurrentBranch } from "./session-copy.ts";

const USAGE = `Usage: npm run eval -- --model PROVIDER/ID [--template NAME] [--extension PATH] [--yes] SESSION.jsonl
       npm run eval -- --exam [--hops N] [--cut PERCENT] [--examiner PROVIDER/ID] [--cold] [--look-ups] ...as above`;

try {
	const { values: options, positionals } = parseArgs({
		allowPositionals: true,
		options: {
			model: { type: "string" },
			template: { type: "string", multiple: true, default: ["precise"] },
			extension: { type: "string", multiple: true, default: [] },
			yes: { type: "boolean" },
			exam: { type: "boolean" },
			hops: { type: "string", default: "1" },
			cut: { type: "string", default: "100" },
			examiner: { type: "string" },
			cold: { type: "boolean" },
			"look-ups": { type: "boolean" },
		},
	});
	if (!options.model?.includes("/") || positionals.length !== 1) throw new Error(USAGE);
	if (!(options.cut > 0 && options.cut <= 100))
		throw new Error(`Expected --cut to be a number from 1 to 100, got "${options.cut}".`);
	if (!/^[1-9]\d?$/.test(options.hops))
		throw new Error(`Expected --hops to be an integer from 1 to 99, got "${options.hops}".`);
	const [file] = positionals;
	const session = parseCurrentBranch(readFileSync(resolveFromCaller(file), "utf8"), file);
	await withSessionCopies(options, (openCopy) =>
		options.exam
			? runExam(session, options, openCopy)
			: comparePlantedFacts(plantFacts(session, file), options, openCopy),
	);
} catch (error) {
	console.error(error.message);
	process.exitCode = 1;
}
