using System.Collections.Generic;
using System.Text.RegularExpressions;
using Semel.Link;
using Server.Services.TownCryer;

namespace Semel.Shard
{
    /// <summary>Articles in the town crier's news, which ServUO never saves.</summary>
    internal sealed class NewsArticles
    {
        private const int BodyChars = 20000;
        // One of the pictures that the client has for the news.
        private const int Picture = 0x64E;

        private readonly Dictionary<string, TownCryerNewsEntry> articles =
            new Dictionary<string, TownCryerNewsEntry>();

        private static List<TownCryerNewsEntry> Entries => TownCryerSystem.NewsEntries;

        public void Post(JsonObject args)
        {
            var id = args.Id();
            var title = PlainTitle(args.Text("title", CommandArgs.LineChars));
            var body = PlainBody(args.Text("body", BodyChars));
            if (!TownCryerSystem.Enabled)
                throw new Refusal("the town crier's news is switched off on this shard");
            CrierPosts.RequireACrier();
            if (Entries.Count >= TownCryerSystem.MaxNewsEntries && !IsUp(id))
                throw new Refusal($"the news is full, with {Entries.Count} articles");
            Remove(id);
            articles[id] = new TownCryerNewsEntry(title, body, Picture, null, null);
            // At the top, because players can see only the first page of the news.
            Entries.Insert(0, articles[id]);
        }

        public void Remove(JsonObject args) => Remove(args.Id());

        public bool IsUp(string id) => articles.ContainsKey(id) && Entries.Contains(articles[id]);

        private void Remove(string id)
        {
            TownCryerNewsEntry article;
            if (articles.TryGetValue(id, out article))
                Entries.Remove(article);
            articles.Remove(id);
        }

        /// <summary>The client reads a body as HTML. ServUO too turns tags into brackets.</summary>
        private static string PlainBody(string text)
        {
            return Regex.Replace(WithoutTags(text), "\r\n|\r|\n", "<br>");
        }

        /// <summary>
        /// A title is also pasted into the window's layout, where braces and "@" are syntax, a tab
        /// starts another argument, and a leading "#" names one of the client's own texts.
        /// </summary>
        private static string PlainTitle(string text)
        {
            var plain = WithoutTags(text).Replace('{', '(').Replace('}', ')').Replace("@", "(at)");
            return Regex.Replace(plain, @"\p{Cc}|^(?=#)", " ");
        }

        private static string WithoutTags(string text) => text.Replace('<', '(').Replace('>', ')');
    }
}
