import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

const BROWSER = ['src/console/**/*.js', 'console/**/*.js'];

export default defineConfig(
  { ignores: ['build/', '**/dist/', 'src/console/pages/lib/'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ['error', 'smart'],
      'no-eval': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  { ignores: BROWSER, languageOptions: { globals: globals.node } },
  // The browser's tests hand functions to the page.
  { files: [...BROWSER, 'test/browser/*.mjs', 'bench/screens/*.mjs'], languageOptions: { globals: globals.browser } },
  {
    files: ['clients/node/src/**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
);
