using System;
using System.Collections.Generic;
using System.Linq;
using Semel.Link;
using Server;
using Server.Mobiles;
using Server.Network;

namespace Semel.Shard
{
    /// <summary>What the town criers cry. A post is an entry of their global list.</summary>
    internal sealed class CrierPosts
    {
        private const int MostPosts = 1000;
        private const int MostLines = 32;
        private const int LongestSeconds = 30 * 86400;
        // The colour and the pace of a crier's own news.
        private const int SpeechHue = 0x3B2;
        private const double SecondsBetweenLines = 3;

        private readonly Dictionary<string, TownCrierEntry> posts =
            new Dictionary<string, TownCrierEntry>();

        public CrierPosts()
        {
            // The global list is saved with the world, and a post must not outlive its boot.
            EventSink.BeforeWorldSave += saving => Withdraw();
            EventSink.AfterWorldSave += saved => PutBack();
        }

        private static GlobalTownCrierEntryList Entries => GlobalTownCrierEntryList.Instance;

        private static IEnumerable<TownCrier> Criers =>
            TownCrier.Instances.Where(crier => crier.Map != null && crier.Map != Map.Internal);

        /// <summary>Without a crier no player could hear a line, or open the news.</summary>
        public static void RequireACrier()
        {
            if (!Criers.Any())
                throw new Refusal("the shard has no town crier");
        }

        public void Announce(JsonObject args)
        {
            var lines = args.Texts("lines", MostLines, CommandArgs.LineChars);
            RequireACrier();
            CryFrom(lines, 0);
        }

        public void Post(JsonObject args)
        {
            var id = args.Id();
            var lines = args.Texts("lines", MostLines, CommandArgs.LineChars);
            var duration = TimeSpan.FromSeconds(args.Whole("seconds", 1, LongestSeconds));
            RequireACrier();
            ForgetThoseDown();
            if (posts.Count >= MostPosts && !posts.ContainsKey(id))
                throw new Refusal($"the limit of {MostPosts} posts is up already");
            Remove(id);
            posts[id] = Entries.AddEntry(lines, duration);
        }

        public void Remove(JsonObject args) => Remove(args.Id());

        /// <summary>A post also goes down when it expires, or when staff delete it.</summary>
        public bool IsUp(string id)
        {
            TownCrierEntry post;
            return posts.TryGetValue(id, out post)
                && !post.Expired
                && Entries.Entries != null
                && Entries.Entries.Contains(post);
        }

        private static void CryFrom(string[] lines, int index)
        {
            foreach (var crier in Criers.ToList())
                crier.PublicOverheadMessage(MessageType.Regular, SpeechHue, false, lines[index]);
            if (index + 1 < lines.Length)
                Timer.DelayCall(
                    TimeSpan.FromSeconds(SecondsBetweenLines), () => CryFrom(lines, index + 1));
        }

        private void Remove(string id)
        {
            TownCrierEntry post;
            if (posts.TryGetValue(id, out post))
                Entries.RemoveEntry(post);
            posts.Remove(id);
        }

        private void ForgetThoseDown()
        {
            foreach (var id in posts.Keys.Where(id => !IsUp(id)).ToList())
                Remove(id);
        }

        private void Withdraw()
        {
            ForgetThoseDown();
            foreach (var post in posts.Values)
                Entries.RemoveEntry(post);
        }

        private void PutBack()
        {
            foreach (var post in posts.Values)
                Entries.AddEntry(post);
        }
    }
}
