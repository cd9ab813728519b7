// Learns the values of private files, and finds them again by their content. The more a value resembles ordinary text,
// the more context it needs, because `.env` also holds settings such as `PORT=3000`.

import { basename } from "node:path";
import { parseEnv } from "node:util";
import { replaceRanges, type TextRange } from "../utils/text.ts";
import {
	classifyName,
	isCommonDefault,
	isGeneratedKey,
	isLikelyPassword,
	isOrdinaryText,
	isPlaceholder,
} from "./detectors/classify.ts";
import { KnownSecrets, SECRET_MARKER } from "./known-secrets.ts";
import { isPrivateFile, type PrivateFile } from "./private-files.ts";

type Setting = readonly [name: string, value: string];

/** Matches a line of `.pgpass`, and captures the password. */
const PGPASS_LINE_PATTERN = /^(?:[^:\n]*:){4}(.+)/gm;
/** Matches an assignment to an environment variable in a tool's output, even after a line number or a path. */
const PRINTED_SETTING_PATTERN = /\b[A-Z][A-Z\d_]{1,99}=[^\n]{1,2000}/g;
const LOOPBACK_PATTERN = /localhost|127\.0\.0\.1|0\.0\.0\.0/;
/** A shorter line, such as "# Database", also occurs in other files. */
const MIN_LINE_LENGTH = 20;

function parseSettings(text: string): Setting[] {
	return Object.entries(parseEnv(text)).flatMap(([name, value]): Setting[] => (value ? [[name, value]] : []));
}

const splitIntoLines = (text: string): string[] => text.split("\n").map((line) => line.trim());

/** Returns true if `value` is a secret whatever its name is. */
function isGeneratedValue(value: string): boolean {
	return (isGeneratedKey(value, 16) && !isPlaceholder(value)) || (isLikelyPassword(value) && !/[-_./:]/.test(value));
}

/** Returns true for an id, an address or a remote URL, as opposed to a word, a number, a path or a local URL. */
function isIdentifyingValue(value: string): boolean {
	if (value.length < 8 || /\s|^[.~/$]|^[\d.]+$/.test(value) || LOOPBACK_PATTERN.test(value)) return false;
	return !isOrdinaryText(value) || /:\/\/|\..+\./.test(value);
}

/** The values of a project's private files. */
export class PrivateValues {
	readonly #sessionSecrets: KnownSecrets;
	/**
	 * These are kept apart from the session's secrets, so that no session stores a fingerprint of a file that it never
	 * read.
	 */
	readonly #fileSecrets = new KnownSecrets();
	/** The values that are masked in any text. Unlike a secret, such a value does not cause a file to be withheld. */
	readonly #identifyingValues = new KnownSecrets();
	/** The identifying values that the user typed. They are masked in tool output only. */
	readonly #typedValues = new Set<string>();
	readonly #allValues = new KnownSecrets();
	/** The lines that are not settings, such as comments. */
	readonly #otherLines = new KnownSecrets();
	readonly #valuesByName = new Map<string, Set<string>>();
	/** The values and lines of sample files, which are public. */
	readonly #sampleTexts = new Set<string>();
	#outputPattern: RegExp | undefined;
	/** Increases whenever `maskToolOutput` learns something new. */
	revision = 0;

	/** The passwords and keys that a tool printed are added to `sessionSecrets`. */
	constructor(sessionSecrets: KnownSecrets) {
		this.#sessionSecrets = sessionSecrets;
	}

	addFiles(files: readonly PrivateFile[]): void {
		for (const { path, text } of files) {
			if (isPrivateFile(basename(path))) continue;
			for (const sampleText of [...splitIntoLines(text), ...parseSettings(text).map(([, value]) => value)])
				this.#sampleTexts.add(sampleText);
		}
		for (const { path, text } of files.filter((file) => isPrivateFile(basename(file.path)))) {
			const passwords = path.endsWith(".pgpass") ? [...text.matchAll(PGPASS_LINE_PATTERN)] : [];
			this.#fileSecrets.scanText(text);
			this.#addSettings(
				[...parseSettings(text), ...passwords.map((match): Setting => ["password", match[1] ?? ""])],
				path,
			);
			for (const line of splitIntoLines(text))
				if (line.length >= MIN_LINE_LENGTH && /^[^=]*\p{L}/u.test(line) && !/^[\w. ]+=/.test(line))
					if (!this.#sampleTexts.has(line) && this.#otherLines.addValue(line)) this.revision++;
		}
	}

	/** Adds the settings that a tool printed from a private file or wrote to one. The file itself may be gone. */
	addPrintedText(text: string): void {
		this.#addSettings((text.match(PRINTED_SETTING_PATTERN) ?? []).flatMap(parseSettings), "");
	}

	/**
	 * Exempts the identifying values in `text` from `findIdentifyingValues`, so that the user's message stays as it was
	 * typed.
	 */
	addUserText(text: string): void {
		for (const range of this.#identifyingValues.findRanges(text)) this.#typedValues.add(text.slice(...range));
	}

	/** Returns the ranges of the passwords and keys from the files. */
	findSecrets(text: string): TextRange[] {
		return this.#fileSecrets.findRanges(text);
	}

	/** Returns the fingerprints of the passwords and keys from the files. */
	getFingerprints(): string[] {
		return this.#fileSecrets.getFingerprints();
	}

	findIdentifyingValues(text: string): TextRange[] {
		return this.#identifyingValues.findRanges(text).filter((range) => !this.#typedValues.has(text.slice(...range)));
	}

	/** Masks each value that follows its name or is alone on its line, and each comment of a private file. */
	maskToolOutput(output: string): string {
		if (this.revision === 0) return output;
		const ranges = this.#otherLines.findRanges(output);
		this.#outputPattern ??= this.#createOutputPattern();
		for (const { 0: match, 1: name, index } of output.matchAll(this.#outputPattern)) {
			const end = index + match.length;
			if (name === undefined) ranges.push([index, end]);
			for (const value of this.#valuesByName.get(name ?? "") ?? [])
				if (output.startsWith(value, end)) ranges.push([end, end + value.length]);
		}
		return replaceRanges(output, ranges, SECRET_MARKER);
	}

	/**
	 * Masks every value and every setting in the output of a script that names a private file, and may have printed it.
	 */
	maskScriptOutput(output: string): string {
		const settingRanges = Array.from(
			output.matchAll(PRINTED_SETTING_PATTERN),
			({ 0: setting, index }): TextRange => [index + setting.indexOf("=") + 1, index + setting.length],
		);
		return replaceRanges(output, [...settingRanges, ...this.#allValues.findRanges(output)], SECRET_MARKER);
	}

	/** Matches a setting's name up to its value, and captures the name. Also matches a line that is one value. */
	#createOutputPattern(): RegExp {
		const toAlternation = (texts: Iterable<string>): string => Array.from(texts, RegExp.escape).join("|") || "(?!)";
		const values = [...this.#valuesByName.values()].flatMap((nameValues) => [...nameValues]);
		const lineValues = values.filter((value) => /^(?=.*\p{L}).{4,200}$/u.test(value) && !isPlaceholder(value));
		const namePattern = `(${toAlternation(this.#valuesByName.keys())})\\\\?["']?[ \\t]*[=:\\t ][ \\t]*(?:\\\\?["'])?`;
		return new RegExp(`${namePattern}|^["']?(?:${toAlternation(lineValues)})["']?\\r?$`, "gm");
	}

	/** `path` is the file of `settings`, or "" if a tool printed them. */
	#addSettings(settings: readonly Setting[], path: string): void {
		// A password that is also the name of the project, its database or its user is a local default.
		const resourceNames = [
			path,
			...settings.flatMap(([name, value]) => (classifyName(name) || value.includes("@") ? [] : value)),
		].join("\n");
		for (const [name, value] of settings) {
			if (this.#sampleTexts.has(value) || this.#valuesByName.get(name)?.has(value)) continue;
			this.#valuesByName.getOrInsert(name, new Set()).add(value);
			this.#allValues.addValue(value);
			this.#outputPattern = undefined;
			this.revision++;
			const isPassword = classifyName(name) === "password" && !isPlaceholder(value) && !isCommonDefault(value);
			if (isGeneratedValue(value) || (isPassword && !resourceNames.includes(value)))
				(path ? this.#fileSecrets : this.#sessionSecrets).addValue(value);
			else if (isIdentifyingValue(value)) this.#identifyingValues.addValue(value);
		}
	}
}
