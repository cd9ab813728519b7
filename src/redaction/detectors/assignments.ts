// Detects secrets by a nearby name such as `password` or `apiKey`, in code, configuration and prose.

import type { TextRange } from "../../utils/text.ts";
import {
	classifyName,
	isGeneratedKey,
	isIdentifier,
	isPlaceholder,
	isSecretInSentence,
	isSecretName,
	isSecretValue,
	mayBeSecretInSentence,
	SECRET_KEYWORDS,
	type SecretKind,
	type ValueBinding,
} from "./classify.ts";
import type { Finder } from "./finders.ts";
import { findMatchEnd, getValueRange, matchAt, readValue, type ScannedValue } from "./scan.ts";

const NAME_SUFFIX_PATTERN = /[\w-]{0,40}/y;
const IS_NAME_CHARACTER = Array.from({ length: 128 }, (_, code) => /[\w.-]/.test(String.fromCharCode(code)));

/** The syntax between a name and its value. The first pattern that matches and is followed by a secret is used. */
const SEPARATORS: readonly [RegExp, ValueBinding][] = [
	// An assignment: `name = `, `"name": `, `['name'] => `, `**Name:** `.
	[
		/(?:\\?["'`]|\*\*)?\]?[ \t]{0,40}(?::=|=>|<-|[?+]?=(?!=)|:(?![:=])-?|：)(?:\*\* )?[ \t]{0,40}(?:(?:Bearer|Basic|[Tt]oken|Bot|ApiKey) |base64:)?/y,
		"assigned",
	],
	// A typed declaration: `name: string = `, `name[32] = `.
	[/(?:: ?[&\w'<>[\]?]{1,20}(?: str)?| string|\[\d*\]) ?= ?/y, "assigned"],
	// Markup and name-value pairs: `<name>`, `<string name="name">`, `key="name" value=`, `name:` followed by `value:`,
	// and property lists.
	[
		/"?(?: [\w:]{1,20}="[^"\n]{0,100}"){0,3}>(?:<!\[CDATA\[)?(?=[^<\n]{1,200}<\/)|\\?["']?,?(?:\s|\\n){1,40}\\?["']?(?:\w{1,10}:)?[Vv]alue\\?["']? ?[:=] ?|<\/key>\s{0,40}<string>/y,
		"assigned",
	],
	// A default (`env.NAME || `, `getenv("NAME", `), a second argument, a setter, a comparison or a table cell.
	[
		/["']?[\])]? ?(?:\|\||\?\?|\?:|or|[!=]==?) ?(?=["'])|\\?["'], ?(?:default=)?(?=\\?["'])|\((?=["'])|["']\)\)?\.(?:fill|type|send_?[kK]eys)\(|[*`]{0,2} {1,30}\| {1,30}/y,
		"adjacent",
	],
	// A value in braces, which ODBC and JDBC use as quotes.
	[/=\{(?=[^\s{}]{6,100}\};)/y, "adjacent"],
	// A wrapped value: `= []byte("`, `: SecretStr("`.
	[/["']? ?(?::=|[:=]) ?(?:new )?(?!import|require)[\w.:[\]]{1,40}\(b?(?=["'])/y, "adjacent"],
	// The default of a Terraform variable.
	[/" \{[^{}]{0,200}?\bdefault {1,20}= /y, "assigned"],
	// A YAML value on the next line.
	[/: ?(?:[|>]-?)?\r?\n[ \t]{1,40}(?:- )?(?=\S+(?:\r?\n|$))/y, "adjacent"],
];

/** Most names have no separator, and this pattern shows that in one call. */
const ANY_SEPARATOR_PATTERN = new RegExp(SEPARATORS.map(([{ source }]) => source).join("|"), "y");

/** Returns true for a command-line flag, an env file or a connection string, in which the value cannot be code. */
function isSetting(name: string, separator: string, previousCharacter: string): boolean {
	if (/^--?[a-zA-Z]/.test(name)) return true;
	return (
		separator === "=" &&
		previousCharacter !== "," &&
		(name === name.toUpperCase() || (/[?&;]/.test(previousCharacter) && !name.includes(".")))
	);
}

/** Returns true if the line is only `name: word` or `name=word`. In a config file, that plain word is a password. */
function isLoneWord(text: string, nameStart: number, separator: string, { text: word, start }: ScannedValue): boolean {
	return (
		/^(?:: +|=)$/.test(separator) &&
		/^[a-z][a-z-]{4,}$/.test(word) &&
		!isSecretName(word) &&
		!isPlaceholder(word) &&
		/(?:^|\n)[ \t-]*$/.test(text.slice(Math.max(0, nameStart - 40), nameStart)) &&
		/^\r?(?:\n|$)/.test(text.slice(start + word.length, start + word.length + 2))
	);
}

/** Matches the gap before a word. CJK characters count as a gap, because those scripts put no space before a value. */
const WORD_GAP_PATTERN = /[:,)]?[ \t\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]{1,20}(?:\*\*)?/y;
/** Matches text that ends in a word or symbol that links a name to its value, such as "is", in several languages. */
const LINKING_WORD_PATTERN =
	/(?:^|\s)(?:is|was|to|be|as|now|[057]|ist|lautet|est|es|é|è|er|är|adalah|là|это|[—–=-])\s+\**$|[:：是为為はが는은][\s*]*$|^[\s*]*$/;
const NON_SECRET_SUBJECT_PATTERN = /^(?:commit|sha\w*|hash|id|digest|fingerprint|uuid|request|branch)$/i;
const MAX_LOOKAHEAD_WORDS = 7;

/** Finds a secret in the words after a name, as in "The password for staging is …". */
function findValueInSentence(text: string, nameEnd: number, kind: SecretKind): ScannedValue | undefined {
	let position = nameEnd + (text.startsWith("'s ", nameEnd) ? 2 : 0);
	for (let wordCount = 0; wordCount < MAX_LOOKAHEAD_WORDS; wordCount++) {
		const gapEnd = findMatchEnd(WORD_GAP_PATTERN, text, position);
		const value = gapEnd && readValue(text, gapEnd, /\*\*.?$|[.,;:?)\]}]+$/);
		if (!value || NON_SECRET_SUBJECT_PATTERN.test(value.text)) return undefined;
		if (mayBeSecretInSentence(kind, value)) {
			const linkText = text.slice(nameEnd, gapEnd).replace("'s", " is");
			// In "Write the password to file2" and "get secret tls-2027", the value names another object.
			const isOtherObject = /\s(?:to|as|be)\s+$/.test(linkText)
				? isIdentifier(value.text)
				: linkText === " " && text.endsWith(" secret", nameEnd);
			const isLinked = !isOtherObject && LINKING_WORD_PATTERN.test(linkText);
			// SQL has no linking word between `PASSWORD` and the value.
			const isStated = isLinked && ((wordCount <= 1 && linkText !== " ") || text.endsWith("PASSWORD", nameEnd));
			if (isSecretInSentence(kind, value, isStated ? "stated" : isLinked ? "linked" : "near")) return value;
		}
		position = value.start + value.text.length + Number(value.isQuoted);
	}
	return undefined;
}

/** Returns true for a plain word that ends a command or precedes its next flag, as in `--password hunter`. */
function isLastWordOfCommand(text: string, flagStart: number, value: ScannedValue): boolean {
	const isProse = /\b(?:the|a|an|or|and|with|use|via)\W+$/i.test(text.slice(Math.max(0, flagStart - 8), flagStart));
	const isLast = /^(?:\r?\n|$| -)/.test(value.followingText);
	return (
		isLast && !isProse && /^[a-z]{5,}$/.test(value.text) && !isSecretName(value.text) && !isPlaceholder(value.text)
	);
}

/** The number of characters before and after a name that `findSecretsNearName` searches. */
const SEARCH_DISTANCE = { before: 60, after: 120 };
/** Matches the rest of the line, and the first word of the next line if this one ends in a colon. */
const REST_OF_LINE_PATTERN = new RegExp(
	String.raw`[^\n]{0,${SEARCH_DISTANCE.after}}(?:(?<=:\r?)\n+(?:\x60{3}\w*\n)?)?\S{0,200}`,
	"y",
);
const LONG_WORD_PATTERN = /(?<![^\s"'`(=:,>*])[^\s"'`()<>=:,;\\*]{8,}={0,2}(?![^\s"'`),;<\\*])/g;
/** Matches UUIDs, hashes, ids, paths and file names. */
const NON_KEY_PATTERN = /^[\da-f]{8}-[\da-f]{4}-|^(?:sha\d|0x|AAAA|toolu_|call_|msg_|req_)|[./].*[./]|\.[a-z]{2,4}$/;
const NON_SECRET_LABEL_PATTERN =
	/(?:commit|sha\d*|hash|[_ "']id|Id|ID|digest|print|sum|rev|etag|nonce|public|pub|cache|page|cursor|base64|signature)\w{0,8}(?:\W{1,4}is)?\W{1,4}$/i;

/**
 * The fallback for any syntax or language: finds words near the name at `start` to `end` that are almost certainly keys
 * or passwords.
 */
function findSecretsNearName(text: string, start: number, end: number, isPasswordName: boolean): TextRange[] {
	const before = text.slice(Math.max(0, start - SEARCH_DISTANCE.before), start);
	const lineStart = start - before.length + before.lastIndexOf("\n") + 1;
	const line = text.slice(lineStart, end) + matchAt(REST_OF_LINE_PATTERN, text, end)?.[0];
	const ranges: TextRange[] = [];
	if (!/\d/.test(line)) return ranges;
	for (let match = matchAt(LONG_WORD_PATTERN, line, 0); match; match = LONG_WORD_PATTERN.exec(line)) {
		const word = match[0].replace(/\.$/, "");
		const wordStart = lineStart + match.index;
		if (!/\d/.test(word) || !/[a-z]/.test(word) || NON_KEY_PATTERN.test(word) || isPlaceholder(word)) continue;
		const isKey = /[A-Z]/.test(word) && /[^\W_]{12}/.test(word) && isGeneratedKey(word, 20);
		const isPassword = isPasswordName && /^(?=.*[A-Z])\w+[!#%^&@][\w!#%^&@$]*$/.test(word);
		const precedingText = text.slice(Math.max(0, wordStart - 30), wordStart);
		if ((isKey || isPassword) && !NON_SECRET_LABEL_PATTERN.test(precedingText) && !/[\w+/]$/.test(precedingText)) {
			ranges.push(getValueRange(text, { text: word, start: wordStart }));
		}
	}
	return ranges;
}

/** Returns true if `name` is the program in a command such as `sudo passwd alice`, whose argument is a user name. */
function isPasswdCommand(text: string, start: number, name: string): boolean {
	if (!/^(?:smb|g)?passwd$/.test(name)) return false;
	return /(?:^|\n|[$#;&|`"'(] ?|\b(?:sudo|doas|run) )$/i.test(text.slice(Math.max(0, start - 8), start));
}

/** Returns the secret that follows the name at `start` to `end`, in an assignment, after a flag or in a sentence. */
function findSecretValue(text: string, start: number, end: number, kind: SecretKind): ScannedValue | undefined {
	const name = text.slice(start, end);
	const hasSeparator = findMatchEnd(ANY_SEPARATOR_PATTERN, text, end) !== undefined;
	for (const [pattern, defaultBinding] of hasSeparator ? SEPARATORS : []) {
		const separatorEnd = findMatchEnd(pattern, text, end);
		const value = separatorEnd && readValue(text, separatorEnd);
		if (!value) continue;
		const separator = text.slice(end, separatorEnd);
		const binding =
			defaultBinding === "assigned" && isSetting(name, separator, text[start - 1] ?? "") ? "setting" : defaultBinding;
		const candidate = separator.endsWith(">") ? { ...value, isQuoted: true } : value;
		if (isSecretValue(kind, binding, candidate)) return value;
		// `pass` means a password only in an assignment. In a sentence, it is a verb.
		if (binding === "assigned" && name === "pass" && isSecretValue("password", binding, candidate)) return value;
		if (kind === "password" && isLoneWord(text, start, separator, value)) return value;
	}
	// This may be `--password VALUE` or prose such as "the --password flag".
	const flagValue = name.startsWith("--") && text[end] === " " ? readValue(text, end + 1) : undefined;
	if (flagValue?.isQuoted && isSecretValue(kind, "assigned", flagValue)) return flagValue;
	if (flagValue && kind === "password" && isLastWordOfCommand(text, start, flagValue)) return flagValue;
	return isPasswdCommand(text, start, name) ? undefined : findValueInSentence(text, end, kind);
}

const NON_SECRET_QUALIFIER_PATTERN = /(?:cache|public|primary|idempotency|page) $/i;

/** Caches `classifyName`, because source code repeats the same names thousands of times. */
const kindCache = new Map<string, SecretKind | false>();

function classifyAndCacheName(name: string): SecretKind | false {
	const kind = classifyName(name) ?? false;
	if (kindCache.size > 20_000) kindCache.clear();
	kindCache.set(name, kind);
	return kind;
}

/**
 * Extends the keyword at `wordStart` to the whole name, and adds that name's secrets to `ranges`. Returns the position
 * at which to resume scanning.
 */
function scanAroundName(text: string, wordStart: number, wordEnd: number, ranges: TextRange[]): number {
	let start = wordStart;
	while (start > 0 && wordStart - start < 60 && IS_NAME_CHARACTER[text.charCodeAt(start - 1)]) start--;
	// The `n` of a preceding `\n` escape is not part of the name.
	if (text[start - 1] === "\\" && start < wordStart) start++;
	const end = findMatchEnd(NAME_SUFFIX_PATTERN, text, wordEnd) ?? wordEnd;
	const name = text.slice(start, end);
	const kind = kindCache.get(name) ?? classifyAndCacheName(name);
	if (!kind || NON_SECRET_QUALIFIER_PATTERN.test(text.slice(Math.max(0, start - 12), start))) return end;
	const value = findSecretValue(text, start, end, kind);
	if (value) ranges.push(getValueRange(text, value));
	else ranges.push(...findSecretsNearName(text, start, end, kind === "password" || /^(?:pass|clave)$/i.test(name)));
	return value ? (ranges.at(-1) as TextRange)[1] : end;
}

const LATIN_KEYWORD_PATTERN = new RegExp(SECRET_KEYWORDS.latin, "iy");
const NON_LATIN_KEYWORD_PATTERN = new RegExp(SECRET_KEYWORDS.nonLatin, "gi");

/** Finds the secrets of names that contain a keyword in Latin script. */
export const latinNameFinder: Finder<TextRange> = {
	keywords: SECRET_KEYWORDS.latin,
	findAt(text, position, ranges) {
		const end = findMatchEnd(LATIN_KEYWORD_PATTERN, text, position);
		return end === undefined ? position : scanAroundName(text, position, end, ranges);
	},
};

/** Finds the secrets of names in other scripts. This is not a `Finder`, because some keywords have one character. */
export function findSecretsByNonLatinName(text: string): TextRange[] {
	const ranges: TextRange[] = [];
	let match = /[\u0400-\u097f\u3040-\ud7af]/.test(text) && matchAt(NON_LATIN_KEYWORD_PATTERN, text, 0);
	while (match)
		match = matchAt(
			NON_LATIN_KEYWORD_PATTERN,
			text,
			scanAroundName(text, match.index, NON_LATIN_KEYWORD_PATTERN.lastIndex, ranges),
		);
	return ranges;
}
