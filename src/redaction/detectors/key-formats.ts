// Detects keys and tokens by their format, regardless of context.

import { rules } from "@secretlint/secretlint-rule-preset-recommend";
import type { TextRange } from "../../utils/text.ts";
import { isRandom } from "./classify.ts";
import { findGroupRanges, findMatchEnd, MAX_CLASSIFIED_LENGTH } from "./scan.ts";

/** The part of secretlint's rule interface that this module uses. */
interface SecretlintRule {
	readonly meta: { readonly id: string };
	create(context: object, options: object): { file?(source: object): void };
}

/**
 * `filter-comments` would let "secretlint-disable" in a session turn masking off. The other two rules would mask a
 * URL's host along with its password.
 */
const EXCLUDED_RULE_PATTERN = /filter-comments$|basicauth$|database-connection-string$/;

let reportedRanges: TextRange[] = [];

// The rules are called directly, because secretlint's engine is asynchronous and keeps profiling data for every call.
const scanners = (rules as unknown as SecretlintRule[])
	.filter((rule) => !EXCLUDED_RULE_PATTERN.test(rule.meta.id))
	.map((rule) =>
		rule.create(
			{
				sharedOptions: {},
				createTranslator: () => () => "",
				report: (finding: { range: TextRange }) => reportedRanges.push(finding.range),
			},
			{},
		),
	);

/** A cheap precheck. Every supported key format but a short bearer token matches it, and most text does not. */
const KEY_HINT_PATTERN = /(?<![\w-])[\w-]{20}|(?<![\w+/=])[\w+/=]{32}|hooks\.slack|PRIVATE KEY/;

/** Extends a reported range to the end of its token, because secretlint's range for an AWS key ends too early. */
const KEY_SUFFIX_PATTERN = /[\w/+=-]*/y;

function runSecretlint(content: string): TextRange[] {
	reportedRanges = [];
	for (const scanner of scanners) scanner.file?.({ content, filePath: "", ext: "", contentType: "text" });
	const isSample = (range: TextRange): boolean => /[_-](?:x{16,}|X{16,})$/.test(content.slice(...range));
	return reportedRanges
		.filter((range) => !isSample(range))
		.map(([start, end]): TextRange => [start, findMatchEnd(KEY_SUFFIX_PATTERN, content, end) ?? end]);
}

/** The key prefixes of services that secretlint has no rule for. */
const KEY_PREFIXES_SOURCE = String.raw`sk[-_]|rk_|gh[pousr]_|gl[a-z]{2,5}-|xai-|csk-|pplx-|nvapi-|tvly-|fc-|pa-|r8_|fw_|tgp_|gsk_|hf_|jina_|pcsk_|lsv2_|whsec_|do[opr]_v1_|sbp_|sb_secret_|nfp_|rnd_|pul-|pscale_|napi_|sntry[su]_|ph[xs]_|sq[upa]_|sq0[a-z]{3}-|xkeysib-|rubygems_|pypi-|key-|re_|rt_|NRAK-|PMAK-|GOCSPX-|AGE-SECRET-KEY-|AIza|ABSK|ATATT|ATBB|AKCp|ya29\.|dp\.(?:pt|st|sa)\.|hv[sbr]\.|fm2_|1//0`;
/** Matches the prefixes of ids and checksums, which resemble keys but must stay readable. */
const ID_PREFIX_PATTERN =
	/^(?:sha\d*|md5|toolu|srvtoolu|call|msg|req|resp|rs|fc|chatcmpl|gen|run|thread|asst|file|cs|pk|id|test|acct|evt|price)[_-]/;

/** Formats in which the one matched group is a secret only if it looks random. */
const RANDOM_KEY_PATTERNS: readonly RegExp[] = [
	new RegExp(String.raw`(?<![\w+/-])((?:${KEY_PREFIXES_SOURCE})[\w+/-]{20,}(?:\.[\w-]{8,})*={0,2})`, "dg"),
	/\b(?:[Bb]earer|BEARER) ([\w.~+/|-]{12,}=*)/dg,
	// Tokens of Telegram, Discord, Z.ai, Mailchimp, Terraform and Entra.
	/(?<!\d)(\d{8,10}:AA[\w-]{30,})|(?<![\w-])([MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}|[\da-f]{32}(?:\.[A-Za-z\d]{16}|-us\d\d?)\b|\w{14}\.atlasv1\.[\w=-]{60,}|[\w~.]{3}\dQ~[\w~.-]{31,34})/dg,
	// Webhook and API URLs that end in a key.
	/(?:discord(?:app)?\.com\/api\/webhooks\/\d+|webhook\.office\.com\/webhookb2|(?:alchemy\.com|infura\.io)\/v\d|hooks\.zapier\.com\/hooks\/catch|hooks\.slack\.com\/(?:triggers|workflows))\/([\w@/-]{12,})/dg,
];
/** Matches a short lowercase prefix followed by a long key, the format that most new services use. */
const GENERIC_KEY_PATTERN =
	/(?<![\w+/.-])(?:[a-z][a-z\d]{1,11}[_-]){1,3}(?=\w{0,99}[a-z])(?=\w{0,99}[A-Z])([A-Za-z\d]{32,})(?![\w+/-]|\.\w)/g;

/** Formats that are always secrets: JSON web tokens, AWS access key ids and private keys. */
const FIXED_KEY_PATTERNS: readonly RegExp[] = [
	/(?<![\w-])(eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,})/dg,
	/\b((?:AKIA|ASIA)[A-Z0-9]{16})\b/dg,
	// A private key without its END line, which secretlint requires but `head` or a paste may have cut off.
	/(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:(?:\s|\\[nr])+(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): \S+))+)/dg,
	// A base64-encoded private key, as in Kubernetes: "-----BEGIN", then "PRIVATE" at any of three alignments.
	/(LS0tLS1CRUdJTi\w{0,16}(?:UFJJVkFU|BSSVZBVE|QUklWQVRF)[\w+/=]+)/dg,
];

/**
 * Returns true if the longest segment of `text` is random, or if all of it is random and has mixed case. This rejects
 * branch and package names that start with a key prefix and continue with words.
 */
function hasRandomSegment(text: string): boolean {
	const longest = text
		.split(/[_./-]/)
		.reduce((longestSoFar, segment) => (segment.length > longestSoFar.length ? segment : longestSoFar));
	return (
		(longest.length >= 12 && isRandom(longest.slice(0, MAX_CLASSIFIED_LENGTH))) ||
		(/[a-z][A-Z]/.test(text) && isRandom(text.slice(0, MAX_CLASSIFIED_LENGTH)))
	);
}

/** Returns the ranges of the secrets in a known format. The ranges are unsorted and may overlap. */
export function findSecretsByFormat(fullText: string): TextRange[] {
	if (!KEY_HINT_PATTERN.test(fullText) && !/bearer /i.test(fullText)) return [];
	// Keys are ASCII. With a one-byte copy of the text, V8 need not compile every pattern again for two-byte strings.
	const text = Buffer.from(fullText.replace(/[^\0-\xff]/g, " "), "latin1").toString("latin1");
	const genericKeyRanges = [...text.matchAll(GENERIC_KEY_PATTERN)]
		.filter(([matchText, key = ""]) => !ID_PREFIX_PATTERN.test(matchText) && isRandom(key))
		.map(({ index, 0: matchText }): TextRange => [index, index + matchText.length]);
	const randomKeyRanges = RANDOM_KEY_PATTERNS.flatMap((pattern) => findGroupRanges(text, pattern)).filter((range) =>
		hasRandomSegment(text.slice(...range)),
	);
	return [
		...runSecretlint(text),
		...FIXED_KEY_PATTERNS.flatMap((pattern) => findGroupRanges(text, pattern)),
		...randomKeyRanges,
		...genericKeyRanges,
	];
}
