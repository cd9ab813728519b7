// The options of a handoff, and the parser for the arguments of `/sh`.

import type { Goal } from "../dossier/dossier.ts";
import type { PendingSteps } from "../queue/journal.ts";

/** The options of one handoff, whether the user, the model or the context usage monitor started it. */
export interface HandoffOptions {
	/** True if the handoff was triggered by the context size. */
	readonly automatic?: boolean;
	/** True if a user can answer dialogs. */
	readonly attended?: boolean;
	readonly goal?: Goal;
	/** The template's name. Defaults to the one in the settings. */
	readonly template?: string;
	/** The model of the new session, as `PROVIDER/ID`. Defaults to the current one. */
	readonly model?: string;
	/** True to skip the notes request and hand off with the record only. */
	readonly now?: boolean;
	/** True if the user reviews the dossier first. */
	readonly edit?: boolean;
	/** Saves the dossier to the shelf instead of opening a new session. With `to`, also sends it to that teammate. */
	readonly shelf?: PendingSteps["shelf"];
}

/** The flags of `/sh`, for validation, help and completion. */
export const SH_FLAGS: readonly (readonly [flag: string, description: string])[] = [
	["--fast", "Short notes, at most 2,000 tokens"],
	["--balanced", "Decisions and state, at most 4,000 tokens"],
	["--precise", "Full notes, at most 8,000 tokens"],
	["--template", "Use the template NAME"],
	["--model", "Run the new session on that model"],
	["--now", "Hand off at once, without notes from the model"],
	["--edit", "Review the dossier first"],
	["--save", "Save the dossier for later, and stay in this session"],
	["--to", "Send it to WHO, an e-mail address or @name"],
	["--note", "The rest of the line is a note for them"],
	["--return", "Report this side task's result to the session that saved it"],
	["--help", "List the flags"],
];

/** A use of `/sh` that starts no handoff. `remark` is the user's addition to the side task report. */
type ShSubcommand = { readonly subcommand: "help" } | { readonly subcommand: "return"; readonly remark: string };

/** The flags that take a value, with the value's name in the help text. */
const FLAG_VALUE_NAMES: Readonly<Record<string, string>> = {
	"--template": "NAME",
	"--model": "PROVIDER/ID",
	"--to": "WHO",
	"--note": "TEXT",
};

/** Goals that are probably mistyped commands, such as `/sh cancel` for `/sh-cancel`. */
const COMMAND_SUGGESTIONS = new Map([
	...["cancel", "recover", "config", "rules", "chain"].map((name) => [name, `/sh-${name}`] as const),
	["return", "/sh --return"],
]);

export function formatShHelp(): string {
	const flagLines = SH_FLAGS.map(
		([flag, description]) => `  ${`${flag} ${FLAG_VALUE_NAMES[flag] ?? ""}`.padEnd(17)}${description}`,
	);
	return [
		"/sh [flags] [goal] hands the work to a fresh, linked session.",
		...flagLines,
		"See also /handoff, /takeover and the commands that begin with /sh-.",
	].join("\n");
}

/**
 * Matches a leading flag or `--`. Also matches a single dash, and the en or em dash that some keyboards substitute for
 * `--`, so that a mistyped flag is rejected instead of becoming the goal.
 */
const FLAG_PATTERN = /^((?:--?|[–—])[a-z][^\s=]*|--(?=\s|$))(=?)/i;

const TRAILING_FLAG_SOURCES = SH_FLAGS.map(([flag]) => (flag in FLAG_VALUE_NAMES ? `${flag}[=\\s]\\S+` : flag));
/** Matches the last of the flags of `/sh` that end a goal. */
const TRAILING_FLAG_PATTERN = new RegExp(`(?<=\\s)(?:${TRAILING_FLAG_SOURCES.join("|")})$`, "i");

/** Throws if `goal` ends with a flag of `/sh`, which could be meant as one or as part of the goal. */
function assertNoTrailingFlag(goal: string): void {
	const [flag] = TRAILING_FLAG_PATTERN.exec(goal) ?? [];
	if (flag)
		throw new Error(
			`Is ${flag} a flag? Then put it before the goal. If it is part of the goal, put -- before the goal.`,
		);
}

/** Chinese and Japanese text has no spaces around a mention. */
const CJK_PUNCTUATION = "、。，；：！？（）「」";
const MENTION_START = String.raw`(?<![^\s(${CJK_PUNCTUATION}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])@`;
const PATH_CHARACTER = String.raw`(?:(?!${MENTION_START})[^\s"${CJK_PUNCTUATION}])`;
/**
 * Matches `@path` or `@"path with spaces"` at the start of a word, and captures the path. Without quotes, it ends with
 * its extension or else before trailing punctuation.
 */
const FILE_MENTION_PATTERN = new RegExp(
	String.raw`${MENTION_START}(?:"([^"\n]+)"|(${PATH_CHARACTER}*\.\w+(?![\w/~+@-]|\.+[\w/~-])|${PATH_CHARACTER}+(?<![.,;:!?)])))`,
	"gu",
);

/** Returns the distinct paths that `goal` mentions as `@path`. */
export function parseFileMentions(goal: string): string[] {
	return [...new Set(Array.from(goal.matchAll(FILE_MENTION_PATTERN), ([, quoted, plain]) => quoted ?? plain ?? ""))];
}

/**
 * Parses leading flags and takes the rest of `line` verbatim as the goal. Throws on an unknown, incomplete or
 * conflicting flag.
 */
export function parseShArguments(line: string): HandoffOptions | ShSubcommand {
	let remainingText = line.trim();
	const flagValues = new Map<string, string>();
	const templates = new Set<string>();
	let isLiteral = false;
	for (let match = FLAG_PATTERN.exec(remainingText); match; match = FLAG_PATTERN.exec(remainingText)) {
		const flag = (match[1] as string).toLowerCase();
		remainingText = remainingText.slice(match[0].length).trimStart();
		if (flag === "-h" || flag === "--help") return { subcommand: "help" };
		if (flag === "--") {
			isLiteral = true;
			break;
		}
		if (!SH_FLAGS.some(([knownFlag]) => knownFlag === flag)) {
			throw new Error(`Unknown flag ${match[1]}. Known: ${SH_FLAGS.map(([knownFlag]) => knownFlag).join(", ")}.`);
		}
		let value = "";
		if (flag in FLAG_VALUE_NAMES) {
			const valueMatch =
				flag === "--note"
					? [remainingText, undefined, remainingText]
					: /^(?:"([^"]+)"|(?!--)(\S+))/.exec(remainingText);
			value = valueMatch?.[1] ?? valueMatch?.[2] ?? "";
			if (!value)
				throw new Error(
					`${flag} needs ${{ "--to": "an e-mail address or @name", "--note": "a text", "--model": "PROVIDER/ID" }[flag] ?? "a name"}.`,
				);
			remainingText = remainingText.slice(valueMatch?.[0]?.length).trimStart();
		} else if (match[2]) throw new Error(`${flag} takes no value.`);
		if (["--fast", "--balanced", "--precise", "--template"].includes(flag)) templates.add(value || flag.slice(2));
		if (flag === "--to" && flagValues.has(flag)) throw new Error("--to takes one teammate.");
		flagValues.set(flag, value);
	}
	if (flagValues.has("--return")) {
		if (flagValues.size > 1) throw new Error("--return goes with no other flag.");
		return { subcommand: "return", remark: remainingText };
	}
	const word = isLiteral ? "" : remainingText.toLowerCase();
	if (word === "help") return { subcommand: "help" };
	if (COMMAND_SUGGESTIONS.has(word)) {
		throw new Error(
			`Did you mean ${COMMAND_SUGGESTIONS.get(word)}? To hand off with the goal "${remainingText}", type /sh -- ${remainingText}`,
		);
	}
	if (!isLiteral) assertNoTrailingFlag(remainingText);
	if (templates.size > 1) throw new Error(`Choose one template, not ${[...templates].join(" and ")}.`);
	const [to, note] = [flagValues.get("--to"), flagValues.get("--note")];
	if (note && !to) throw new Error("--note goes with --to, which must come before it.");
	const isShelved = to !== undefined || flagValues.has("--save");
	if (isShelved && flagValues.has("--model"))
		throw new Error("--model does not go with --save or --to: whoever takes the handoff chooses the model.");
	return {
		goal: remainingText ? { text: remainingText, by: "user" } : undefined,
		template: [...templates][0],
		model: flagValues.get("--model"),
		now: flagValues.has("--now"),
		edit: flagValues.has("--edit"),
		shelf: isShelved ? { to, note } : undefined,
	};
}
